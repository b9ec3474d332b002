#include "importers/squid_log_format.h"

#include <algorithm>
#include <charconv>
#include <ctime>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace evpack::importers {
namespace {

using Format = SquidLogFormat;
using Shape = Format::Shape;

constexpr size_t kNoField = std::string_view::npos;
// Bound the search on one line.
constexpr size_t kMostParts = 500;
constexpr size_t kMostTries = 20'000;
// Squid cuts a line after 8191 bytes, the last of which may be a blank.
constexpr size_t kShortestCut = 8190;

// Squid writes these with code of its own, which leaves the marked fields unescaped. Some tools add
// columns to the first.
constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kBuiltIn = {{
    {"squid", "%ts.%03tu %6tr %>a %Ss/%03>Hs %<st %rm %ru %[un %Sh/%<a %'mt"},
    {"common", R"(%>a %[ui %[un [%tl] "%#rm %#ru %#rv" %>Hs %<st %Ss:%Sh)"},
    {"combined", R"(%>a %[ui %[un [%tl] "%#rm %#ru %#rv" %>Hs %<st "%'>h" "%'>h" %Ss:%Sh)"},
}};

// Every format code, by its shape.
constexpr std::array<std::pair<Shape, std::string_view>, 5> kCodes = {{
    {Shape::kNumber,
     "ts tu tS tr dt sn >p <p lp >lp <lp >rP <rP Hs >Hs <Hs st >st <st >sh <sh <sH <sS <bs <pt <tt "
     "tt master_xaction busy_time request_attempts >connection_id"},
    {Shape::kTag, "Ss Sh"},
    {Shape::kTime, "tl tg"},
    {Shape::kWord,
     "rm >rm <rm ru >ru <ru rp >rp <rp rv >rv <rv >rs <rs >rd <rd >a >A <a <A la >la <la oa >eui "
     ">qos <qos >nfmark <nfmark >handshake mt err_code bump_mode >sni >negotiated_version "
     "<negotiated_version >received_hello_version <received_hello_version >negotiated_cipher "
     "<negotiated_cipher >received_supported_version <received_supported_version"},
    {Shape::kText,
     ">h >ha <h un ul ue ui us credentials et ea note err_detail >cert_subject >cert_issuer "
     "<cert_subject <cert_issuer <cert <cert_errors <last_h sum_trs all_trs byte"},
}};

// The codes that can supply each field, the best first.
constexpr std::array<std::string_view, Format::kIgnored> kSuppliers = {
    "ts",  "tu",     "tS", "tg tl",  "tr", "rm >rm", "ru >ru", ">rd",
    ">rP", "rp >rp", "Ss", ">Hs Hs", "Sh", "<a",     ">a"};

bool IsBlank(char c) { return c == ' ' || c == '\t'; }
bool IsDigit(char c) { return c >= '0' && c <= '9'; }
bool IsInNumber(char c) { return IsDigit(c) || c == '-' || c == '.'; }
bool IsInTag(char c) { return (c >= 'A' && c <= 'Z') || c == '_' || c == '-' || IsDigit(c); }

void SkipBlanks(std::string_view& text) {
  while (!text.empty() && IsBlank(text.front())) text.remove_prefix(1);
}

bool Take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

size_t TakeNumber(std::string_view& text) {
  size_t number = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  text.remove_prefix(end - text.data());
  return number;
}

void TakeArgument(std::string_view& text, Format::Part& part) {
  const size_t close = text.starts_with('{') ? text.find('}') : kNoField;
  if (close == kNoField || !part.argument.empty()) return;
  part.argument = text.substr(1, close - 1);
  text.remove_prefix(close + 1);
}

void TakeCode(std::string_view& text, Format::Part& part) {
  for (const char* family :
       {"http::", "ssl::", "tls::", "icap::", "adapt::", "proxy_protocol::", "transport::"}) {
    Take(text, family);
  }
  for (const auto& [shape, codes] : kCodes) {
    for (const std::string_view code : Split(codes, ' ')) {
      if (code.size() <= part.code.size() || !text.starts_with(code)) continue;
      part.code = code;
      part.shape = shape;
    }
  }
  text.remove_prefix(part.code.size());
}

void DescribeDate(Format::Part& part) {
  if (part.argument.empty()) {
    // Squid's default for %tg has no offset, though its manual shows one.
    part.argument = part.code == "tl" ? "%d/%b/%Y:%H:%M:%S %z" : "%d/%b/%Y:%H:%M:%S";
  }
  const time_t any = 0;
  tm parts{};
  std::array<char, 256> sample{};
  const size_t size =
      strftime(sample.data(), sample.size(), part.argument.c_str(), gmtime_r(&any, &parts));
  for (const std::string_view word : Split({sample.data(), size}, ' ')) {
    if (!word.empty()) ++part.words;
  }
}

// Reads what follows a `%`. `encoding` is the one that quotes or brackets around it imply.
Format::Part TakePart(std::string_view& text, char encoding) {
  Format::Part part;
  if (text.find_first_of("\"[#/'") == 0) {
    encoding = text.front();
    text.remove_prefix(1);
  }
  Take(text, "-");
  const bool zeros = text.starts_with('0');
  part.padded = TakeNumber(text) > 0;
  if (Take(text, ".")) part.precision = TakeNumber(text);
  TakeArgument(text, part);
  TakeCode(text, part);
  TakeArgument(text, part);
  part.padded = part.padded && !(zeros && part.shape == Shape::kNumber);
  if (part.shape == Shape::kText) {
    const bool header = part.code == ">h" || part.code == ">ha" || part.code == "<h";
    if (encoding == '"') part.shape = Shape::kQuoted;
    if (encoding == '#' || (encoding == 0 && header)) part.shape = Shape::kWord;
  }
  if (part.shape == Shape::kTime) DescribeDate(part);
  if (encoding == '\'' && part.code == "mt") part.shape = Shape::kText;
  return part;
}

// The encoding of fields that follow the character `c` of a format.
char EncodingAfter(char c, char encoding) {
  if (encoding == 0) return c == '"' || c == '[' ? c : encoding;
  return c == (encoding == '"' ? '"' : ']') ? '\0' : encoding;
}

// The first blank at or after `from`, or the end.
size_t FindBlank(std::string_view text, size_t from) {
  text = text.substr(0, text.find(' ', from));
  return std::min(text.find('\t', from), text.size());
}

size_t LengthOfWords(std::string_view text, size_t words) {
  size_t end = 0;
  for (; words > 0; --words) end = text.find(' ', text.find_first_not_of(' ', end));
  return std::min(end, text.size());
}

// The most that a field can take of `text`.
size_t Longest(const Format::Part& part, std::string_view text) {
  const auto run = [text](auto holds) {
    return static_cast<size_t>(std::ranges::find_if_not(text, holds) - text.begin());
  };
  switch (part.shape) {
    case Shape::kNumber:
      return run([](char c) { return IsInNumber(c); });
    case Shape::kTag:
      return run([](char c) { return IsInTag(c); });
    case Shape::kWord:
      return FindBlank(text, 0);
    case Shape::kTime:
      return LengthOfWords(text, part.words);
    case Shape::kQuoted:
      return run([escaped = false](char c) mutable {
        if (std::exchange(escaped, false)) return true;
        escaped = c == '\\';
        return c != '"';
      });
    default:
      return text.size();
  }
}

// A blank in `literal` stands for any run of them.
bool TakeLiteral(std::string_view& text, std::string_view literal) {
  for (const char c : literal) {
    if (text.empty() || (c == ' ' ? !IsBlank(text.front()) : text.front() != c)) return false;
    text.remove_prefix(1);
    if (c == ' ') SkipBlanks(text);
  }
  return true;
}

// Whether a field could hold the text that follows it.
bool MayEndEarly(const Format::Part& part) {
  if (part.then.empty()) return !part.last;
  const char next = part.then.front();
  if (part.shape == Shape::kText || part.shape == Shape::kQuoted) return true;
  if (part.shape == Shape::kNumber) return IsInNumber(next);
  return part.shape == Shape::kTag ? IsInTag(next) : next != ' ';
}

// The first place, from `from` on, where the field might end.
size_t NextEnd(const Format::Part& part, std::string_view text, size_t from) {
  if (part.then.empty() || part.padded) return from;
  return part.then.front() == ' ' ? FindBlank(text, from) : text.find(part.then.front(), from);
}

// Takes `size` bytes as the field, if what must follow it does.
bool TakeField(const Format::Part& part, size_t size, std::string_view& text,
               Format::Fields& fields) {
  if (part.field != Format::kIgnored) fields[part.field] = text.substr(0, size);
  text.remove_prefix(size);
  if (part.padded && !part.then.starts_with(' ')) SkipBlanks(text);
  return TakeLiteral(text, part.then);
}

// `log_mime_hdrs` adds two bracketed lists of headers, which hold no brackets themselves.
std::string_view WithoutHeaders(std::string_view line) {
  for (int list = 0; list < 2 && line.ends_with(']'); ++list) {
    line = line.substr(0, line.rfind(" ["));
  }
  return line;
}

}  // namespace

struct SquidLogFormat::Search {
  Fields& found;
  Fields trying{};
  size_t tries = 0;
  bool matched = false;
  bool ambiguous = false;
};

SquidLogFormat::SquidLogFormat(std::string_view format, const std::string& where) {
  format = Trim(format);
  for (const auto& [name, text] : kBuiltIn) {
    if (format != name) continue;
    format = text;
    built_in_ = true;
  }
  char encoding = 0;
  while (!format.empty()) {
    std::string& literal = parts_.empty() ? lead_ : parts_.back().then;
    const char c = IsBlank(format.front()) ? ' ' : format.front();
    format.remove_prefix(1);
    if (c != '%' || Take(format, "%")) {
      if (c != ' ' || !literal.ends_with(' ')) literal += c;
      encoding = EncodingAfter(c, encoding);
      continue;
    }
    if (parts_.size() == kMostParts) Fail("{}: a logformat may have {} codes", where, kMostParts);
    parts_.push_back(TakePart(format, encoding));
    if (parts_.back().code.empty()) {
      Fail("{}: unknown logformat code at `{}`; use the codes that Squid documents", where,
           Printable(format.substr(0, 12)));
    }
  }
  if (!parts_.empty()) parts_.back().last = true;
  AssignFields();
  if (!Find(kSeconds) && !Find(kStart) && !Find(kDate)) {
    Fail("{}: the logformat has no time; give `squid`, `common`, `combined` or a format with %ts",
         where);
  }
  if (!Find(kUrl) && !Find(kDomain)) {
    Fail("{}: the logformat has no whole destination; add %ru, with no maximum width", where);
  }
}

void SquidLogFormat::AssignFields() {
  for (size_t index = 0; index < kSuppliers.size(); ++index) {
    const auto field = static_cast<Field>(index);
    for (const std::string_view code : Split(kSuppliers.at(index), ' ')) {
      // Text that was cut to a width could pass for another host, path or result.
      const auto whole = std::ranges::find_if(parts_, [code](const Part& part) {
        return part.code == code && (part.precision == 0 || part.shape == Shape::kNumber);
      });
      if (whole != parts_.end() && Find(field) == nullptr) whole->field = field;
    }
  }
}

const SquidLogFormat::Part* SquidLogFormat::Find(Field field) const {
  const auto found = std::ranges::find(parts_, field, &Part::field);
  return found == parts_.end() ? nullptr : &*found;
}

std::string_view SquidLogFormat::Cut(std::string_view line, Fields& fields) const {
  Search search{fields};
  if (built_in_) line = WithoutHeaders(line);
  // A built-in format loses its line break too, so that the next request would hide in this one.
  if (line.size() >= kShortestCut && (built_in_ || line.size() <= kShortestCut + 1)) {
    return "is so long that Squid may have cut it";
  }
  if (TakeLiteral(line, lead_)) Match(0, line, search);
  if (search.ambiguous || search.tries > kMostTries) return "can be read in more than one way";
  return search.matched ? "" : "does not fit the logformat";
}

void SquidLogFormat::Match(size_t index, std::string_view rest, Search& search) const {
  for (; index < parts_.size(); ++index) {
    const Part& part = parts_[index];
    if (part.padded) SkipBlanks(rest);
    const size_t longest = Longest(part, rest);
    // Squid writes `-` for no value, but a header can be empty.
    const size_t least = part.field == kIgnored && part.shape != Shape::kNumber ? 0 : 1;
    if (longest < least) return;
    if (MayEndEarly(part)) {
      for (size_t size = NextEnd(part, rest, least); size < longest;
           size = NextEnd(part, rest, size + 1)) {
        if (++search.tries > kMostTries) return;
        std::string_view after = rest;
        if (TakeField(part, size, after, search.trying)) Match(index + 1, after, search);
      }
    }
    if (!TakeField(part, longest, rest, search.trying)) return;
  }
  if (!rest.empty()) return;
  // Places are compared, not text, since two lines that ran together may have equal fields.
  const auto same = [](std::string_view a, std::string_view b) {
    return a.data() == b.data() && a.size() == b.size();
  };
  if (search.matched && !std::ranges::equal(search.found, search.trying, same)) {
    search.ambiguous = true;
  }
  search.matched = true;
  search.found = search.trying;
}

}  // namespace evpack::importers
