#include "harness/observers/proxy/swap.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <set>

#include "base/text.h"
#include "format/base64.h"
#include "harness/observers/credentials/basic.h"

namespace evpack::harness {
namespace {

constexpr std::array kKeyHeaders{"authorization",  "x-api-key",     "api-key",
                                 "x-goog-api-key", "private-token", "x-auth-token",
                                 "x-jfrog-art-api"};

// Text of the agent's beside the secret could shift what a server's partial echo shows, so there
// may be none but a scheme, or the other half of a Basic pair.
bool SwapValue(const WithheldSecret& secret, std::string& value) {
  const size_t space = value.find(' ');
  const std::string scheme = space == value.npos ? "" : value.substr(0, space + 1);
  const std::string credential(Trim(value.substr(scheme.size())));
  const std::string kind = Lower(scheme);
  if (kind != "basic ") {
    const bool known = kind.empty() || kind == "bearer " || kind == "token " || kind == "key " ||
                       kind == "api-key " || kind == "apikey ";
    if (!known || credential != secret.stand_in) return false;
    value = scheme + secret.value;
    return true;
  }
  const std::string pair = BasicCredentials(value);
  const size_t colon = pair.find(':');
  if (colon == pair.npos) return false;
  if (pair.substr(colon + 1) == secret.stand_in) {
    value = scheme + format::ToBase64(pair.substr(0, colon + 1) + secret.value);
  } else if (pair.substr(0, colon) == secret.stand_in) {
    value = scheme + format::ToBase64(secret.value + pair.substr(colon));
  } else {
    return false;
  }
  return true;
}

template <typename Spelling>
std::string Respelt(std::string_view text, Spelling spell) {
  std::string spelt;
  for (const char c : text) spelt += spell(c);
  return spelt;
}

// With the characters in `escaped` written in each way that URLs and JSON have.
void AddEscaped(const std::string& text, const std::string& escaped, std::set<std::string>& all) {
  for (const char* style : {"%{:02X}", "%{:02x}", "\\u{:04X}", "\\u{:04x}", "\\{:c}"}) {
    all.insert(Respelt(text, [&](char c) {
      return escaped.find(c) == escaped.npos
                 ? std::string(1, c)
                 : fmt::format(fmt::runtime(style), static_cast<int>(c));
    }));
  }
}

// Encoders differ in which punctuation they escape, so of a few marks every choice is taken.
void AddSpellings(const std::string& text, std::set<std::string>& all) {
  constexpr size_t kFewMarks = 3;
  std::string marks;
  for (const char c : std::set(text.begin(), text.end())) {
    if (std::isalnum(static_cast<unsigned char>(c)) == 0 && std::strchr("-._~", c) == nullptr)
      marks += c;
  }
  all.insert(text);
  for (const std::string& usual : {marks, std::string("\"\\"), std::string("\"\\/")}) {
    AddEscaped(text, usual, all);
  }
  for (size_t choice = 1; marks.size() <= kFewMarks && choice < 1U << marks.size(); ++choice) {
    std::string escaped;
    for (size_t i = 0; i < marks.size(); ++i) {
      if ((choice >> i & 1) != 0) escaped += marks[i];
    }
    AddEscaped(text, escaped, all);
  }
}

std::set<std::string> FormsOf(const std::string& secret) {
  std::set<std::string> forms{Hex(secret), Respelt(secret, [](char c) {
                                return fmt::format("{:02X}", static_cast<int>(c));
                              })};
  AddSpellings(secret, forms);
  // Of the base64 at each alignment, the digits that no neighbouring byte has a part in.
  for (size_t before = 0; before < 3; ++before) {
    const size_t first = (8 * before + 5) / 6;
    const size_t end = 8 * (before + secret.size()) / 6;
    const std::string digits =
        format::ToBase64(std::string(before, '\0') + secret).substr(first, end - first);
    AddSpellings(digits, forms);
    forms.insert(Respelt(digits, [](char c) { return c == '+' ? '-' : c == '/' ? '_' : c; }));
  }
  return forms;
}

// Only whole secrets are matched, and what is held back does not depend on how much of one it is.
// Otherwise a server that repeats the agent's guesses would let it find the secret byte by byte.
class SecretMask final : public Tap {
 public:
  explicit SecretMask(const std::vector<const WithheldSecret*>& secrets) {
    for (const WithheldSecret* secret : secrets) forms_.merge(FormsOf(secret->value));
    for (const std::string& form : forms_) {
      longest_ = std::max(longest_, form.size());
      for (const unsigned char c : form) in_a_form_.at(c) = true;
    }
  }

  void Head(HttpHead& head) override {
    Mask(head.reason);
    for (auto& [name, value] : head.fields) {
      Mask(name);
      Mask(value);
    }
  }

  std::string Body(std::string piece) override {
    piece.insert(0, held_);
    Mask(piece);
    size_t passed = piece.size();
    while (passed > 0 && piece.size() - passed + 1 < longest_ && MayBeInAForm(piece[passed - 1])) {
      --passed;
    }
    held_ = piece.substr(passed);
    piece.resize(passed);
    return piece;
  }

  std::string End() override { return std::move(held_); }

 private:
  bool MayBeInAForm(unsigned char c) const { return std::isalnum(c) != 0 || in_a_form_.at(c); }

  void Mask(std::string& text) const {
    char* const end = text.data() + text.size();
    for (const std::string& form : forms_) {
      for (char* at = text.data();
           (at = static_cast<char*>(
                memmem(at, static_cast<size_t>(end - at), form.data(), form.size()))) != nullptr;) {
        at = std::fill_n(at, form.size(), '*');
      }
    }
  }

  std::set<std::string> forms_;
  size_t longest_ = 0;
  std::array<bool, 256> in_a_form_{};
  std::string held_;
};

}  // namespace

bool SwapIn(const WithheldSecret& secret, HttpHead& request) {
  bool swapped = false;
  for (auto& [name, value] : request.fields) {
    if (std::ranges::count(kKeyHeaders, Lower(name)) > 0) swapped |= SwapValue(secret, value);
  }
  return swapped;
}

std::unique_ptr<Tap> NewMask(const std::vector<const WithheldSecret*>& secrets) {
  return std::make_unique<SecretMask>(secrets);
}

}  // namespace evpack::harness
