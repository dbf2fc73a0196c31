#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/process/exit.h"

namespace tenon {

/// What `--help` says of a command.
struct CommandUsage {
  struct Flag {
    /// Such as "-p" and "--param".
    std::vector<std::string> names;

    /// What the help calls its value, such as "FILE", "DIR" or "text|json". Empty if it takes none.
    std::string value;
    std::string help;
  };

  std::string name;
  std::string help;
  std::vector<Flag> flags;

  /// What its arguments are, in the terms of Flag::value.
  std::string arguments;
};

/// Prints the script with which bash, zsh or fish completes these commands.
Exit PrintCompletion(std::string_view shell, const std::vector<CommandUsage>& commands);

}  // namespace tenon
