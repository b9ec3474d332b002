#include "reports/inert.h"

#include <algorithm>
#include <vector>

#include "base/text.h"

namespace evpack::reports {
namespace {

bool IsPlainWord(std::string_view word) {
  if (word == "->" || word == ">") return true;
  if (word.ends_with(',') || word.ends_with(';') || word.ends_with(':')) word.remove_suffix(1);
  const std::string lower = Lower(word);
  const auto only = [&](const char* these) { return lower.find_first_not_of(these) == lower.npos; };
  const bool may_name_a_commit = word.size() >= 7 && only("0123456789abcdef");
  return !word.empty() && !may_name_a_commit && only("0123456789abcdefghijklmnopqrstuvwxyz'");
}

// A longer fence for each longer run of backticks would not do, since renderers limit its length.
std::string CodeSpan(std::string_view text) {
  if (Trim(text).empty()) return std::string(text);
  const std::string_view comma = text.size() > 1 && text.ends_with(',') ? "," : "";
  text.remove_suffix(comma.size());
  // The verifier's own way of quoting a key.
  if (text.size() > 2 && text[0] == '`' && text.find('`', 1) == text.size() - 1 && text[1] != ' ') {
    text = text.substr(1, text.size() - 2);
  }
  const std::string code = Unpaired(Unpaired(text, '`', "\\x60"), '#', "\\x23");
  const std::string span = code.find('`') == code.npos ? "`" + code + "`" : "`` " + code + " ``";
  return span + std::string(comma);
}

}  // namespace

std::string Clipped(std::string_view text, size_t bytes) {
  if (text.size() <= bytes) return std::string(text);
  while (bytes > 0 && (static_cast<unsigned char>(text[bytes]) & 0xc0U) == 0x80) --bytes;
  return std::string(text.substr(0, bytes)) + "...";
}

std::string Unpaired(std::string_view text, char mark, std::string_view spelling) {
  std::string result;
  result.reserve(text.size());
  for (size_t i = 0; i < text.size(); ++i) {
    if (i > 0 && text[i] == mark && text[i - 1] == mark) {
      result += spelling;
    } else {
      result += text[i];
    }
  }
  return result;
}

std::string InertJson(std::string_view json) { return Unpaired(json, '#', "\\u0023"); }

std::string InertXml(std::string_view text) {
  std::string xml;
  for (const char c : text) {
    switch (c) {
      case '&':
        xml += "&amp;";
        break;
      case '<':
        xml += "&lt;";
        break;
      case '>':
        xml += "&gt;";
        break;
      case '"':
        xml += "&quot;";
        break;
      default:
        xml += c;
    }
  }
  return Unpaired(xml, '#', "&#35;");
}

std::string InertMarkdown(std::string_view text) {
  const std::vector<std::string_view> words = Split(text, ' ');
  std::vector<std::string> pieces;
  for (auto word = words.begin(); word != words.end();) {
    const auto plain = std::find_if(word, words.end(), IsPlainWord);
    if (plain == word) {
      pieces.emplace_back(*word++);
    } else {
      pieces.push_back(CodeSpan(Join({word, plain}, " ")));
      word = plain;
    }
  }
  return Join(pieces, " ");
}

}  // namespace evpack::reports
