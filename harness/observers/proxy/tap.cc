#include "harness/observers/proxy/tap.h"

#include <zlib.h>

#include <array>

#include "base/error.h"
#include "base/text.h"

namespace evpack::harness {
namespace {

class ContentDecoder final : public Tap {
 public:
  ContentDecoder() = default;
  ContentDecoder(const ContentDecoder&) = delete;
  ContentDecoder& operator=(const ContentDecoder&) = delete;
  ~ContentDecoder() override {
    if (inflating_) inflateEnd(&stream_);
  }

  void Head(HttpHead& head) override {
    const std::vector<std::string_view> codings = head.Values("content-encoding");
    const std::string coding = codings.empty() ? "" : Lower(codings[0]);
    if (codings.size() <= 1 && (coding.empty() || coding == "identity")) return;
    if (codings.size() > 1 || (coding != "gzip" && coding != "x-gzip" && coding != "deflate")) {
      Fail("the response has a content coding that was not asked for and cannot be read");
    }
    // With 32, zlib takes either of the two wrappers.
    if (inflateInit2(&stream_, MAX_WBITS + 32) != Z_OK) Fail("cannot start zlib");
    inflating_ = true;
    head.Remove("content-encoding");
    head.length.reset();
  }

  std::string Body(std::string piece) override {
    if (!inflating_ || piece.empty()) return piece;
    stream_.next_in = reinterpret_cast<Bytef*>(piece.data());
    stream_.avail_in = static_cast<uInt>(piece.size());
    std::string text;
    std::array<char, 16'384> buffer;
    do {
      if (whole_) inflateReset(&stream_);
      stream_.next_out = reinterpret_cast<Bytef*>(buffer.data());
      stream_.avail_out = buffer.size();
      const int result = inflate(&stream_, Z_NO_FLUSH);
      if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR) {
        Fail("the response's compression is broken");
      }
      whole_ = result == Z_STREAM_END;
      text.append(buffer.data(), buffer.size() - stream_.avail_out);
    } while (stream_.avail_in > 0 || (stream_.avail_out == 0 && !whole_));
    return text;
  }

  std::string End() override {
    if (!whole_) Fail("the response's compression is cut short");
    return "";
  }

 private:
  z_stream stream_{};
  bool inflating_ = false;
  // What has come so far ends where a compressed stream does.
  bool whole_ = true;
};

}  // namespace

std::unique_ptr<Tap> NewDecoder() { return std::make_unique<ContentDecoder>(); }

}  // namespace evpack::harness
