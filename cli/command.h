#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace evpack::cli {

// Exit codes that commands share with packverify.
inline constexpr int kUsageOrIoError = 2;
inline constexpr int kUnfinished = 3;
inline constexpr int kTampered = 4;

// A program or one of its subcommands. It keeps CLI11's header, which is slow to compile, in one
// file. Names are as CLI11 takes them: "-o,--output" for an option, "PACK" for a positional.
class Command {
 public:
  enum Need { kOptional, kRequired };

  Command Add(const std::string& name, const std::string& help);
  // A subcommand that no help, manual page or completion mentions.
  Command AddHidden(const std::string& name, const std::string& help);
  // A value that is not empty beforehand is shown as the default.
  void Option(const std::string& names, std::string& value, const std::string& help,
              Need need = kOptional);
  void Option(const std::string& names, std::vector<std::string>& values, const std::string& help,
              Need need = kOptional);
  void Option(const std::string& names, unsigned& value, const std::string& help);
  void Choice(const std::string& names, std::string& value, const std::vector<std::string>& choices,
              const std::string& help, Need need = kOptional);
  void Flag(const std::string& names, bool& value, const std::string& help);
  // What to do once the arguments are parsed. It returns the exit code, or throws for exit code 2.
  void Run(std::function<int()> action);

  // Declares a program with `declare`, parses the arguments and runs the chosen action.
  static int Main(int argc, char** argv, const std::string& name, const std::string& help,
                  void (*declare)(Command));

 private:
  Command(CLI::App* app, std::function<int()>* chosen) : app_(app), chosen_(chosen) {}

  CLI::App* app_;
  std::function<int()>* chosen_;
};

}  // namespace evpack::cli
