#pragma once

#include <string>

namespace evpack::archive {

struct HttpAnswer {
  long status = 0;
  // Anyone's bytes, at most 64 KiB.
  std::string body;
};

// Posts over HTTP or HTTPS within 20 s, and follows no redirect. Throws Error if no whole answer
// comes, or if libcurl is missing: it is loaded at the first call, because it and its many
// libraries would slow each start of the program.
HttpAnswer HttpPost(const std::string& url, const std::string& body);

}  // namespace evpack::archive
