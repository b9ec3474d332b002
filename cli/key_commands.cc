#include <filesystem>
#include <memory>

#include "base/error.h"
#include "cli/commands.h"
#include "evpack/writer.h"

namespace evpack::cli {
namespace {

Key Generate(const std::string& name) {
  try {
    return Key::Generate(name);
  } catch (const Error& error) {
    Fail("{}; choose one with --name", error.what());
  }
}

void AddNew(Command command) {
  const auto file = std::make_shared<std::string>();
  const auto name = std::make_shared<std::string>();
  command.Option("FILE", *file, "The file to create, with mode 0600", Command::kRequired);
  command.Option("--name", *name, "The key's label; FILE less its extension unless given");
  command.Run([file, name] {
    const Key key = Generate(name->empty() ? std::filesystem::path(*file).stem().native() : *name);
    key.Save(*file);
    fmt::print("{}\n", key.Public());
    return 0;
  });
}

void AddPublic(Command command) {
  const auto reference = std::make_shared<std::string>();
  command.Option("KEY", *reference, "A key file, env:NAME, ssh-agent or ssh-agent:PUBLIC",
                 Command::kRequired);
  command.Run([reference] {
    const Key key = Key::Load(*reference);
    if (!key.Warning().empty()) fmt::print(stderr, "evpack: warning: {}\n", key.Warning());
    fmt::print("{}\n", key.Public());
    return 0;
  });
}

}  // namespace

void AddKeyCommands(Command program) {
  Command key = program.Add("key", "Make a signing key, or show its public key");
  AddNew(key.Add("new", "Write a new secret key, and print its public key"));
  AddPublic(key.Add("public", "Print a key's public key, as a policy lists it"));
}

}  // namespace evpack::cli
