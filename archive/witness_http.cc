#include "archive/witness_http.h"

// The option that replaces CURLOPT_PROTOCOLS is missing before libcurl 7.85.
#define CURL_DISABLE_DEPRECATION
#include <curl/curl.h>
#include <dlfcn.h>

#include <array>
#include <memory>

#include "base/error.h"

namespace evpack::archive {
namespace {

constexpr size_t kLargestAnswer = size_t{64} << 10U;
constexpr long kConnectSeconds = 10;
constexpr long kAnswerSeconds = 20;

void* OpenCurl() {
  for (const char* name : {"libcurl.so.4", "libcurl-gnutls.so.4", "libcurl.4.dylib"}) {
    if (void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return library;
  }
  Fail("cannot load libcurl.so.4; install libcurl (libcurl4 on Debian and Ubuntu)");
}

// It is never unloaded.
struct Curl {
  template <typename Function>
  Function* Find(const char* name) const {
    void* symbol = dlsym(library, name);
    if (symbol == nullptr) Fail("libcurl has no {}; install it again", name);
    return reinterpret_cast<Function*>(symbol);
  }

  void* library = OpenCurl();
  decltype(&curl_easy_init) init = Find<decltype(curl_easy_init)>("curl_easy_init");
  decltype(&curl_easy_setopt) setopt = Find<decltype(curl_easy_setopt)>("curl_easy_setopt");
  decltype(&curl_easy_perform) perform = Find<decltype(curl_easy_perform)>("curl_easy_perform");
  decltype(&curl_easy_getinfo) getinfo = Find<decltype(curl_easy_getinfo)>("curl_easy_getinfo");
  decltype(&curl_easy_cleanup) cleanup = Find<decltype(curl_easy_cleanup)>("curl_easy_cleanup");
};

size_t TakeAnswer(char* bytes, size_t /*one*/, size_t size, void* to) {
  auto& body = *static_cast<std::string*>(to);
  if (size > kLargestAnswer - body.size()) return 0;
  body.append(bytes, size);
  return size;
}

}  // namespace

HttpAnswer HttpPost(const std::string& url, const std::string& body) {
  static const Curl kCurl;
  HttpAnswer answer;
  // So that nothing is thrown through libcurl.
  answer.body.reserve(kLargestAnswer);
  std::array<char, CURL_ERROR_SIZE> why{};
  const std::unique_ptr<CURL, decltype(kCurl.cleanup)> handle(kCurl.init(), kCurl.cleanup);
  if (!handle) Fail("libcurl cannot start");
  const auto set = [&](CURLoption option, auto value) {
    if (kCurl.setopt(handle.get(), option, value) != CURLE_OK) {
      Fail("libcurl refuses its option {}", static_cast<int>(option));
    }
  };
  set(CURLOPT_ERRORBUFFER, why.data());
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_PROTOCOLS, long{CURLPROTO_HTTP | CURLPROTO_HTTPS});
  set(CURLOPT_FOLLOWLOCATION, 0L);
  set(CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  set(CURLOPT_TIMEOUT, kAnswerSeconds);
  set(CURLOPT_USERAGENT, "evpack");
  set(CURLOPT_POSTFIELDS, body.c_str());
  set(CURLOPT_WRITEFUNCTION, &TakeAnswer);
  set(CURLOPT_WRITEDATA, &answer.body);

  const CURLcode code = kCurl.perform(handle.get());
  if (code == CURLE_WRITE_ERROR) Fail("its answer is longer than {} KiB", kLargestAnswer >> 10U);
  if (code != CURLE_OK) {
    Fail("no answer: {} (libcurl error {}); check its `url`, or try again later", why.data(),
         static_cast<int>(code));
  }
  kCurl.getinfo(handle.get(), CURLINFO_RESPONSE_CODE, &answer.status);
  return answer;
}

}  // namespace evpack::archive
