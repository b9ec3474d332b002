#pragma once

#include <string>
#include <vector>

#include "verifier/evidence/lineage.h"
#include "verifier/evidence/moment.h"
#include "verifier/result.h"

namespace evpack::verifier {

// A finding before it is made safe to print.
struct Draft {
  std::string message;
  std::string fix;
  std::vector<Moment> records;
  std::vector<std::string> path;
  Chain chain;
  // If the message gives one example of more, what the whole is. It goes into the finding's id, so
  // that a waiver does not cover a breach that has grown.
  std::string extent;
};

// Gathers the outcome of one obligation. It holds until a finding says otherwise.
class Check {
 public:
  Check(std::string id, std::string title);

  void Rests(const Moment& record);
  void Assumes(const std::string& assumption);
  void Summarise(const std::string& summary);

  void Doubt(const Draft& draft) { Add(Verdict::kUnproven, draft); }
  // Refutes if the evidence is firm, and otherwise casts doubt.
  void Breach(bool firm, Draft draft);
  // Casts doubt unless the other obligation holds.
  void Needs(const Obligation& other);

  bool holds() const { return result_.findings.empty(); }
  Obligation Finish();

 private:
  void Add(Verdict verdict, const Draft& draft);

  Obligation result_;
};

Citation Cite(const Moment& moment);

}  // namespace evpack::verifier
