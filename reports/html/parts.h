#pragma once

#include <map>
#include <string>
#include <vector>

#include "reports/html/markup.h"
#include "review/detail/detail.h"
#include "review/summary.h"

// The parts of the HTML report. Each has a bounded size, and says what it leaves out.
namespace evpack::reports::html {

inline constexpr const char* kSeeJson = "The JSON report lists all.";

// The records of one pack, and links to them.
class Records {
 public:
  // `anchor` starts each id, and is unique in the page.
  Records(const verifier::Detail& detail, std::string anchor);

  // A record that is not in the page is named without a link. With `unfold`, it is shown open.
  Markup Link(const verifier::Citation& record, bool unfold = false);
  Markup Links(const std::vector<verifier::Citation>& records, bool unfold = false);
  // Those that were linked to, so this comes last.
  Markup Appendix() const;

 private:
  struct Entry {
    Markup heading;
    Markup body;
    bool linked = false;
    bool open = false;
  };

  std::string Id(const verifier::Citation& record) const;

  std::string anchor_;
  std::map<verifier::Citation, Entry> entries_;
  bool lacks_some_ = false;
};

Markup ReachFigure(const verifier::Detail& detail);
Markup TimelineFigure(const verifier::Detail& detail, Records& records);

// A finding under a heading such as "R2 fence within approval". `facts` are further rows of its
// list.
Markup FindingCard(const verifier::Finding& finding, const Markup& heading, const Markup& facts);
Markup ProcessChain(const std::vector<std::string>& programs);
// Whether it only points at another obligation, and so needs no card.
bool IsPointer(const verifier::Finding& finding);
// What is wrong with the pack itself, and its refutations; and then its other findings.
Markup Breaches(const verifier::PackResult& pack, const std::string& anchor, Records& records);
Markup Doubts(const verifier::PackResult& pack, const std::string& anchor, Records& records);

// All about a pack that could be read. `anchor` is its id.
Markup PackArticle(const verifier::PackResult& pack, const std::string& anchor);

// What many packs come to, and the part of it that says whether any is missing.
Markup Overview(const verifier::Summary& summary);
Markup Roster(const verifier::Summary& summary);

// What a claim says, by its name.
const char* Statement(std::string_view claim);
Markup IntegrityBadge(verifier::Integrity integrity);

}  // namespace evpack::reports::html
