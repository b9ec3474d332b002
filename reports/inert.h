#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// Keeps printable text from a run from meaning anything to what reads a report. That includes a CI
// system that reads its own log: it takes `##[error]` or `##vso[...]` for a command anywhere on a
// line, and `::error::` at the start of one. So no form may start a line with a run's text.
namespace evpack::reports {

// At most `bytes` of it, in whole characters, and "..." if that is not all.
std::string Clipped(std::string_view text, size_t bytes);

// With `spelling` for each `mark` that follows another.
std::string Unpaired(std::string_view text, char mark, std::string_view spelling);

// The same JSON value, spelt for a log.
std::string InertJson(std::string_view json);
// For an element or an attribute in double quotes.
std::string InertXml(std::string_view text);
// For the rest of a line of GitHub's Markdown, outside a table. All but plain words is set as code,
// which alone stops mentions and bare addresses from becoming links.
std::string InertMarkdown(std::string_view text);

}  // namespace evpack::reports
