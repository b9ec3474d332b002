#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "importers/fence.h"

// The text of squid.conf: its lines, words, includes, conditionals and list files.
namespace evpack::importers::squid {

struct Word {
  std::string text;
  v1::Origin origin;
  // Why Squid may not have this value. With no text, it stands for any values at all.
  std::string doubt;
};

struct Directive {
  std::string name;
  std::vector<std::string> words;
  v1::Origin origin;
  // Whether `configuration_includes_quoted_values` is on.
  bool quoted_values = false;
  // Whether it is under an `if` that cannot be decided.
  bool conditional = false;
};

// A file system other than this machine's, in which paths are taken as they stand.
class Files {
 public:
  // The regular files that a path or a glob names, in Squid's order.
  virtual std::vector<std::string> Find(const std::string& path, bool is_glob) = 0;
  // Throws Error, as it does past `limit` bytes.
  virtual std::string Read(const std::string& path, size_t limit) = 0;

 protected:
  ~Files() = default;
};

class Conf {
 public:
  // Reads the files as if one included them all. Throws Error past 16 levels of includes, 10,000
  // files or 64 MiB, list files included. `elsewhere`, if given, must outlive this.
  explicit Conf(const std::vector<std::string>& files, Files* elsewhere = nullptr);

  const std::vector<Directive>& directives() const { return directives_; }
  // The words from `first` on, with each list file's lines in the place of its name.
  std::vector<Word> Values(const Directive& directive, size_t first);

  // What could hold any directives, such as an include that is missing.
  const std::vector<Warning>& unread() const { return unread_; }
  const std::vector<Warning>& warnings() const { return warnings_; }
  void Warn(const v1::Origin& origin, std::string message);

 private:
  std::string Load(const std::string& path);
  void Read(const std::string& path, bool conditional);
  void Take(Directive directive);
  void Include(const std::string& pattern, const Directive& directive);
  std::vector<std::string> Find(const std::string& path, bool is_glob) const;
  void ReadList(const std::string& path, const Directive& directive, std::vector<Word>& values);

  Files* elsewhere_;
  std::string folder_;
  // The files being read, outermost first.
  std::vector<std::string> open_;
  size_t files_ = 0;
  size_t bytes_ = 0;
  bool quoted_values_ = false;
  std::vector<Directive> directives_;
  std::vector<Warning> unread_;
  std::vector<Warning> warnings_;
};

// As ImportSquid, for a client with any address in these ranges, or with any at all if there are
// none.
Imported ImportFor(Conf& conf, std::vector<std::string> clients);

// Gives its reading, and the exits in that, the name of one Squid among several.
void Rename(v1::FenceReading& reading, const std::string& name);

// `FILE:LINE`.
std::string FileAndLine(const v1::Origin& origin);
// Whether `word` is one of the words of `list`, which single spaces separate.
bool Among(std::string_view word, std::string_view list);
// Whether a directive is known to change neither where requests go nor which of them leave.
bool IsHarmless(std::string_view name);

}  // namespace evpack::importers::squid
