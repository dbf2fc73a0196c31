#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "cli/commands/completion.h"
#include "cli/process/exit.h"

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace tenon {

/// Parses a command line into variables, which must outlive it, and runs the chosen command.
/// CLI11 is slow to compile, so it stays behind this.
class CommandLine {
 public:
  using Texts = std::vector<std::string>;
  using Variable =
      std::variant<std::string*, std::optional<std::string>*, int*, std::optional<int>*, uint32_t*>;

  /// Refines a flag that has just been declared.
  class Flag {
   public:
    explicit Flag(CLI::Option* option) : option_(option) {}

    /// Lets TENON_<FLAG> stand for it. Its command must check the value, since CLI11 would pass
    /// over a bad variable in silence.
    Flag FromEnvironment() const;
    Flag Between(int least, int most) const;
    Flag CommaSeparated() const;
    Flag Hidden() const;

   private:
    CLI::Option* option_;
  };

  CommandLine(const std::string& version, const std::string& purpose, const std::string& footer);
  ~CommandLine();

  /// The flags and arguments that follow are this command's. With no `purpose` it is for tenon's
  /// own clients, and is not listed.
  void Command(const std::string& name, std::function<Exit()> run, const std::string& purpose,
               const Texts& examples);

  void Argument(const std::string& name, std::string& value, const std::string& help);
  void OptionalArgument(const std::string& name, std::string& value, const std::string& help);
  Flag Switch(const std::string& name, bool& value, const std::string& help);

  /// A flag with a value, which is called `kind` in the help. The last one given counts.
  Flag Value(const std::string& name, const std::string& kind, Variable value,
             const std::string& help);
  void Choice(const std::string& name, std::string& value, const Texts& choices,
              const std::string& help);

  /// A flag that may be repeated, with one value each time.
  Flag List(const std::string& name, const std::string& kind, Texts& values,
            const std::string& help);

  Exit Run(const Texts& words);
  std::vector<CommandUsage> Usages() const;

 private:
  std::unique_ptr<CLI::App> app_;
  std::map<std::string, std::function<Exit()>> commands_;
  CLI::App* command_ = nullptr;
};

}  // namespace tenon
