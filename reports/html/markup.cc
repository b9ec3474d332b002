#include "reports/html/markup.h"

#include <fmt/core.h>

#include <array>
#include <cctype>

#include "base/text.h"
#include "review/detail/detail.h"

namespace evpack::reports::html {
namespace {

// In bytes, once escaped.
constexpr size_t kLongestFilling = 1200;

std::string Escaped(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    // `[` goes too: a CI log takes `##[` for a command wherever it stands.
    if (std::string_view("&<>\"[").find(c) == std::string_view::npos) {
      escaped += c;
    } else {
      escaped += fmt::format("&#{};", static_cast<int>(c));
    }
  }
  return escaped;
}

}  // namespace

Filling::Filling(std::string_view text) {
  size_t most = kLongestFilling;
  do {
    html = Escaped(review::Excerpt(text, most));
    most /= 2;
  } while (html.size() > kLongestFilling);
}

Filling::Filling(double number) : html(fmt::format("{:.5g}", number)) {}

Markup FillIn(Template form, std::initializer_list<Filling> fillings) {
  Markup markup;
  std::string_view rest = form.text;
  for (const Filling& filling : fillings) {
    const size_t hole = rest.find("{}");
    markup.html.append(rest.substr(0, hole)).append(filling.html);
    rest = hole == std::string_view::npos ? "" : rest.substr(hole + 2);
  }
  markup.html += rest;
  return markup;
}

std::string Figure(uint64_t number) {
  if (number < 1000) return std::to_string(number);
  return fmt::format("{},{:03}", Figure(number / 1000), number % 1000);
}

std::string Figure(uint64_t number, std::string_view noun) {
  const std::string counted = Count(number, noun);
  return Figure(number) + counted.substr(counted.find(' '));
}

std::string Capitalised(std::string_view text) {
  std::string capitalised(text);
  if (!text.empty())
    capitalised[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(text[0])));
  return capitalised;
}

const char* Tone(verifier::Verdict verdict) {
  return std::array{"good", "doubt", "bad"}.at(static_cast<size_t>(verdict));
}

const char* Sign(verifier::Verdict verdict) {
  return std::array{"✓", "?", "✕"}.at(static_cast<size_t>(verdict));
}

Markup Badge(verifier::Verdict verdict, std::string_view word) {
  return Fill(R"(<span class="badge {}"><i aria-hidden="true">{}</i>{}</span>)", Tone(verdict),
              Sign(verdict), word);
}

Markup Section(std::string_view title, const Markup& body) {
  return body.empty() ? body : Fill("<section><h3>{}</h3>\n{}</section>\n", title, body);
}

Markup LeftOut(uint64_t count, std::string_view noun, std::string_view where) {
  if (count == 0) return {};
  return Fill("<p class=\"note\">Not shown: {}. {}</p>\n",
              Figure(count, "more " + std::string(noun)), where);
}

}  // namespace evpack::reports::html
