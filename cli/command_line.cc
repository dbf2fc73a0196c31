#include "cli/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cctype>
#include <utility>

#include "cli/process/console.h"
#include "runtime/base/names.h"
#include "runtime/base/utf8.h"

namespace tenon {
namespace {

using Texts = CommandLine::Texts;

template <class T>
CLI::Option* AddValue(CLI::App& command, const std::string& name, T* value,
                      const std::string& help) {
  return command.add_option(name, *value, help);
}

/// CLI11 would read empty text as none.
CLI::Option* AddValue(CLI::App& command, const std::string& name, std::optional<std::string>* value,
                      const std::string& help) {
  auto set = [value](const std::string& text) { *value = text; };
  return command.add_option_function<std::string>(name, set, help);
}

bool TakesValue(const CLI::Option& option) { return option.get_items_expected_max() > 0; }

/// An empty variable leaves "--flag=", which CLI11 reads as "--flag": it would take the next word
/// as the value, or turn a switch on.
Texts SpellOutEmptyValues(const CLI::App& command, const Texts& words) {
  Texts spelled;
  bool has_flags = true;
  for (const std::string& word : words) {
    has_flags = has_flags && word != "--";
    const std::string name = word.substr(0, word.find('='));
    const bool is_empty = has_flags && name.starts_with("--") && word == name + "=";
    const CLI::Option* option = is_empty ? command.get_option_no_throw(name) : nullptr;
    if (option == nullptr) {
      spelled.push_back(word);
    } else if (TakesValue(*option)) {
      spelled.insert(spelled.end(), {name, ""});
    } else {
      spelled.push_back(word + "false");
    }
  }
  return spelled;
}

/// An unknown flag comes first, since it is often why another seems to be missing.
std::string Complaint(const CLI::App& app, const CLI::ParseError& error) {
  const CLI::App& command = app.get_subcommands().empty() ? app : *app.get_subcommands().front();
  for (const std::string& extra : command.remaining()) {
    if (!extra.starts_with("--") || extra == "--") continue;
    Texts flags;
    for (const CLI::Option* option : command.get_options()) {
      if (option->get_group().empty()) continue;
      for (const std::string& flag : option->get_lnames()) flags.push_back("--" + flag);
    }
    const std::string flag = extra.substr(0, extra.find('='));
    return "unknown flag " + Quote(flag) + "; " + Suggest(flag, flags);
  }
  return std::string(error.what()) + "; see 'tenon " +
         (&command == &app ? "" : command.get_name() + " ") + "--help'";
}

}  // namespace

CommandLine::Flag CommandLine::Flag::FromEnvironment() const {
  std::string variable = "TENON_" + option_->get_single_name();
  for (char& c : variable) c = c == '-' ? '_' : static_cast<char>(std::toupper(c));
  return Flag(option_->envname(variable));
}

CommandLine::Flag CommandLine::Flag::Between(int least, int most) const {
  return Flag(option_->check(CLI::Range(least, most).description("")));
}

CommandLine::Flag CommandLine::Flag::CommaSeparated() const {
  return Flag(option_->delimiter(','));
}

CommandLine::Flag CommandLine::Flag::Hidden() const { return Flag(option_->group("")); }

CommandLine::CommandLine(const std::string& version, const std::string& purpose,
                         const std::string& footer)
    : app_(std::make_unique<CLI::App>(purpose, "tenon")) {
  app_->set_version_flag("--version", "tenon " + version);
  app_->require_subcommand(0, 1);
  app_->footer(footer);
  app_->get_formatter()->enable_footer_formatting(false);
}

CommandLine::~CommandLine() = default;

void CommandLine::Command(const std::string& name, std::function<Exit()> run,
                          const std::string& purpose, const Texts& examples) {
  commands_[name] = std::move(run);
  command_ = app_->add_subcommand(name, purpose);
  command_->group(purpose.empty() ? "" : "Commands");
  std::string footer = "Examples:";
  for (const std::string& example : examples) {
    footer.append("\n  tenon ").append(name).append(" ").append(example);
  }
  command_->footer(footer);
}

void CommandLine::Argument(const std::string& name, std::string& value, const std::string& help) {
  command_->add_option(name, value, help)->type_name("")->required();
}

void CommandLine::OptionalArgument(const std::string& name, std::string& value,
                                   const std::string& help) {
  command_->add_option(name, value, help)->type_name("");
}

CommandLine::Flag CommandLine::Switch(const std::string& name, bool& value,
                                      const std::string& help) {
  return Flag(command_->add_flag(name, value, help));
}

CommandLine::Flag CommandLine::Value(const std::string& name, const std::string& kind,
                                     Variable value, const std::string& help) {
  auto add = [&](auto* variable) { return AddValue(*command_, name, variable, help); };
  return Flag(std::visit(add, value)->type_name(kind)->take_last());
}

void CommandLine::Choice(const std::string& name, std::string& value, const Texts& choices,
                         const std::string& help) {
  Value(name, CLI::detail::join(choices, "|"), &value, help);
  command_->get_option(name)->check([=](const std::string& text) {
    if (std::ranges::count(choices, text) != 0) return std::string();
    return "it cannot be " + Quote(text) + "; " + Suggest(text, choices);
  });
}

CommandLine::Flag CommandLine::List(const std::string& name, const std::string& kind, Texts& values,
                                    const std::string& help) {
  return Flag(command_->add_option(name, values, help)->type_name(kind)->allow_extra_args(false));
}

Exit CommandLine::Run(const Texts& words) {
  for (size_t i = 0; i < words.size(); ++i) {
    if (!IsUtf8(words[i])) return Fail(Status::Invalid("argument ", i + 1, " is not UTF-8 text"));
  }
  if (words == Texts{"help"}) return Print(app_->help());
  const CLI::App* command = app_.get();
  if (!words.empty() && !words.front().starts_with('-')) {
    command = app_->get_subcommand_no_throw(words.front());
  }
  if (command == nullptr) {
    Texts names;
    for (const CommandUsage& known : Usages()) names.push_back(known.name);
    return Fail(Status::Invalid("no command ", Quote(words[0]), "; ", Suggest(words[0], names)));
  }
  try {
    const Texts spelled = SpellOutEmptyValues(*command, words);
    app_->parse(Texts(spelled.rbegin(), spelled.rend()));  // CLI11 takes them from the back.
  } catch (const CLI::CallForVersion& version) {
    return Print(std::string(version.what()) + "\n");
  } catch (const CLI::Success&) {
    return Print(app_->help());
  } catch (const CLI::ParseError& error) {
    return Fail(Status::Invalid(Complaint(*app_, error)));
  }
  if (app_->get_subcommands().empty()) {
    Say(app_->help());
    return Exit::kInvalid;
  }
  return commands_.at(app_->get_subcommands().front()->get_name())();
}

std::vector<CommandUsage> CommandLine::Usages() const {
  std::vector<CommandUsage> usages;
  for (const auto& entry : commands_) {
    const CLI::App& command = *app_->get_subcommand(entry.first);
    if (command.get_group().empty()) continue;
    CommandUsage& usage = usages.emplace_back(entry.first, command.get_description());
    for (const CLI::Option* option : command.get_options()) {
      const std::string& name = option->get_single_name();
      if (option->get_positional()) {
        usage.arguments = name == "SHELL" ? "bash|zsh|fish" : name == "JOB" ? name : "FILE";
      } else if (!option->get_group().empty()) {
        Texts names;
        for (const std::string& letter : option->get_snames()) names.push_back("-" + letter);
        names.push_back("--" + name);
        usage.flags.push_back({std::move(names), TakesValue(*option) ? option->get_type_name() : "",
                               option->get_description()});
      }
    }
  }
  return usages;
}

}  // namespace tenon
