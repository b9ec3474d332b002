#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include "review/result.h"

// Markup that is safe by construction: only a literal template is ever taken for HTML.
namespace evpack::reports::html {

struct Markup {
  std::string html;

  Markup& operator+=(const Markup& more) {
    html += more.html;
    return *this;
  }
  bool empty() const { return html.empty(); }
  size_t size() const { return html.size(); }
};

// What fills a `{}`. Text is escaped for an element or a double-quoted attribute, stays on one
// line, and loses its middle if it is long.
struct Filling {
  Filling(const Markup& markup) : html(markup.html) {}
  Filling(std::string_view text);
  Filling(const std::string& text) : Filling(std::string_view(text)) {}
  Filling(const char* text) : Filling(std::string_view(text)) {}
  // A coordinate, or a part of an id.
  Filling(double number);
  Filling(int number) : html(std::to_string(number)) {}
  Filling(size_t number) : html(std::to_string(number)) {}

  std::string html;
};

struct Template {
  consteval Template(const char* literal) : text(literal) {}
  std::string_view text;
};

Markup FillIn(Template form, std::initializer_list<Filling> fillings);

template <typename... Args>
Markup Fill(Template form, const Args&... args) {
  return FillIn(form, {Filling(args)...});
}

// "1,000,000", and "1,000 records".
std::string Figure(uint64_t number);
std::string Figure(uint64_t number, std::string_view noun);
std::string Capitalised(std::string_view text);

// The class that colours a verdict, and the sign that tells it without colour.
const char* Tone(verifier::Verdict verdict);
const char* Sign(verifier::Verdict verdict);
Markup Badge(verifier::Verdict verdict, std::string_view word);

// Nothing, if `body` is empty.
Markup Section(std::string_view title, const Markup& body);
// Says what is left out, if `count` is not 0.
Markup LeftOut(uint64_t count, std::string_view noun, std::string_view where = "");

}  // namespace evpack::reports::html
