#include "cli/commands/completion.h"

#include <algorithm>
#include <sstream>

#include "cli/process/console.h"
#include "runtime/base/names.h"

namespace tenon {
namespace {

using Commands = std::vector<CommandUsage>;

/// What a shell should offer for a value.
struct Offer {
  explicit Offer(const std::string& value)
      : files(value == "FILE" || value == "PATH"), folders(value == "DIR") {
    if (value.find('|') != std::string::npos) words = value;
    std::ranges::replace(words, '|', ' ');
  }

  bool files;
  bool folders;
  std::string words;
};

std::string Escaped(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char c : text) {
    if (special.find(c) != std::string_view::npos) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

std::string BashOffer(const std::string& value) {
  const Offer offer(value);
  if (offer.files) return "compopt -o default";
  if (offer.folders) return "compopt -o dirnames";
  return "words='" + offer.words + "'";
}

std::string Bash(const Commands& commands) {
  std::ostringstream out;
  out << R"sh(_tenon() {
  local word=$2 before=$3 words=
  # bash splits --flag=value at the sign.
  [[ $before == = ]] && before=${COMP_WORDS[COMP_CWORD - 2]}
  if ((COMP_CWORD == 1)); then
    words='--help --version)sh";
  for (const CommandUsage& command : commands) out << ' ' << command.name;
  out << "'\n  else\n    case \"${COMP_WORDS[1]} $before $word\" in\n";
  for (const CommandUsage& command : commands) {
    std::string names;
    for (const CommandUsage::Flag& flag : command.flags) {
      names += ' ' + flag.names.back();
      if (flag.value.empty()) continue;
      for (const std::string& name : flag.names) {
        out << "      '" << command.name << ' ' << name << " '*) " << BashOffer(flag.value)
            << " ;;\n";
      }
    }
    out << "      '" << command.name << " '*' -'*) words='" << names << "' ;;\n"
        << "      '" << command.name << " '*) " << BashOffer(command.arguments) << " ;;\n";
  }
  out << R"sh(    esac
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}
complete -F _tenon tenon
)sh";
  return out.str();
}

std::string ZshQuoted(std::string_view text) { return '"' + Escaped(text, "\"\\$`") + '"'; }

std::string ZshOffer(const std::string& value) {
  const Offer offer(value);
  const std::string action = offer.files           ? "_files"
                             : offer.folders       ? "_files -/"
                             : offer.words.empty() ? " "
                                                   : "(" + offer.words + ")";
  return ":" + Escaped(value, ":") + ":" + action;
}

std::string Zsh(const Commands& commands) {
  std::ostringstream out;
  out << "#compdef tenon\n\n_tenon() {\n  local -a known=(\n";
  for (const CommandUsage& command : commands) {
    out << "    " << ZshQuoted(command.name + ":" + command.help) << '\n';
  }
  out << R"sh(  )
  if ((CURRENT == 2)); then
    _describe command known
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
)sh";
  for (const CommandUsage& command : commands) {
    out << "    " << command.name << ") _arguments";
    for (const CommandUsage::Flag& flag : command.flags) {
      const bool valued = !flag.value.empty();
      for (const std::string& name : flag.names) {
        const char* joint = !valued ? "" : name.starts_with("--") ? "=" : "+";
        out << " \\\n      "
            << ZshQuoted("*" + name + joint + "[" + Escaped(flag.help, "[]\\") + "]" +
                         (valued ? ZshOffer(flag.value) : ""));
      }
    }
    if (!command.arguments.empty()) out << ' ' << ZshQuoted("*" + ZshOffer(command.arguments));
    out << " ;;\n";
  }
  out << R"sh(  esac
}

# It may be loaded from fpath, or sourced.
if [[ $funcstack[1] == _tenon ]]; then _tenon "$@"; else compdef _tenon tenon; fi
)sh";
  return out.str();
}

std::string FishQuoted(std::string_view text) { return "'" + Escaped(text, "'\\") + "'"; }

std::string FishOffer(const std::string& value) {
  const Offer offer(value);
  if (offer.files) return " -F";
  return " -f -a " + FishQuoted(offer.folders ? "(__fish_complete_directories)" : offer.words);
}

std::string Fish(const Commands& commands) {
  std::ostringstream out;
  out << R"sh(function __tenon_in
    set -l words (commandline -opc)
    test "$words[2]" = "$argv[1]"
end
complete -c tenon -f
complete -c tenon -n __tenon_in -l help -l version
)sh";
  for (const CommandUsage& command : commands) {
    const std::string rule = "complete -c tenon -n '__tenon_in " + command.name + "'";
    out << "complete -c tenon -n __tenon_in -a " << command.name << " -d "
        << FishQuoted(command.help) << '\n'
        << rule << FishOffer(command.arguments) << '\n';
    for (const CommandUsage::Flag& flag : command.flags) {
      out << rule;
      for (const std::string& name : flag.names) {
        out << (name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1));
      }
      if (!flag.value.empty()) out << " -r" << FishOffer(flag.value);
      out << " -d " << FishQuoted(flag.help) << '\n';
    }
  }
  return out.str();
}

}  // namespace

Exit PrintCompletion(std::string_view shell, const Commands& commands) {
  if (shell == "bash") return Print(Bash(commands));
  if (shell == "zsh") return Print(Zsh(commands));
  if (shell == "fish") return Print(Fish(commands));
  return Fail(
      Status::Invalid("there is no completion for ", Quote(shell), "; give bash, zsh or fish"));
}

}  // namespace tenon
