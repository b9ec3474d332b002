#pragma once

#include <map>
#include <string>
#include <vector>

#include "reports/html/markup.h"
#include "reports/wording.h"
#include "review/detail/detail.h"
#include "review/summary.h"

// The parts of the HTML report. Each has a bounded size, and says what it leaves out.
namespace evpack::reports::html {

inline constexpr const char* kSeeJson = "The JSON report lists all.";

// The records of one pack, and links to them.
class Records {
 public:
  // `anchor` starts each id, and is unique in the page.
  Records(const review::Detail& detail, std::string anchor);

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

Markup ReachFigure(const review::Detail& detail);
Markup TimelineFigure(const review::Detail& detail, Records& records);

// A finding under a heading such as "R2 fence within approval". `more` are further rows of its
// list.
Markup FindingCard(const verifier::Finding& finding, const std::string& message,
                   const Markup& heading, const Markup& more);
Markup ProcessChain(const std::vector<std::string>& programs);
// What is wrong with the pack itself, and its refutations; and then its other findings.
Markup Breaches(const review::PackResult& pack, const std::string& anchor, Records& records);
Markup Doubts(const review::PackResult& pack, const std::string& anchor, Records& records);

// All about a pack that could be read. `anchor` is its id.
Markup PackArticle(const review::PackResult& pack, const std::string& anchor);

// What many packs come to, and the parts of it that tell of failed drills and of missing packs.
Markup Overview(const review::Summary& summary);
Markup FailedDrillList(const review::Summary& summary);
Markup Roster(const review::Summary& summary);

// What a claim says, by its name.
const char* Statement(std::string_view claim);
Markup IntegrityBadge(verifier::Integrity integrity);

}  // namespace evpack::reports::html
