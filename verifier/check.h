#pragma once

#include <string>
#include <utility>
#include <vector>

#include "verifier/evidence/lineage.h"
#include "verifier/evidence/moment.h"
#include "verifier/verdict.h"

namespace evpack::verifier {

// A finding before it has a verdict. The members are as in Finding.
struct Draft {
  Code code{};
  std::vector<Argument> arguments;
  std::vector<Moment> records;
  std::vector<std::string> path;
  Chain chain;
  std::string extent;
  // If empty, it is the code and the arguments.
  std::string cause;
  // What else is wrong, if the finding names only the first fault. It is a part of the id, so that
  // a waiver of that fault does not cover the others.
  std::string besides;

  Draft Because(std::string shared_cause) && {
    cause = std::move(shared_cause);
    return std::move(*this);
  }
};

// The first of several faults, with the others as what is wrong besides.
Draft FirstOf(const std::vector<Draft>& faults);

// Gathers the outcome of one obligation. It holds until a finding says otherwise.
class Check {
 public:
  explicit Check(std::string id) : result_{std::move(id)} {}

  void Rests(const Moment& record);
  void Assumes(Statement assumption) { result_.assumptions.push_back(std::move(assumption)); }
  void Summarise(Statement summary) { result_.summary = std::move(summary); }

  void Doubt(const Draft& draft) { Add(Verdict::kUnproven, false, draft); }
  void Doubt(const std::vector<Draft>& drafts);
  // Refutes if the evidence is firm, and otherwise casts doubt.
  void Breach(bool firm, const Draft& draft) {
    Add(firm ? Verdict::kRefuted : Verdict::kUnproven, !firm, draft);
  }
  // Casts doubt unless the other obligation holds.
  void Needs(const Obligation& other, Code code);

  bool holds() const { return result_.findings.empty(); }
  Obligation Finish();

 private:
  void Add(Verdict verdict, bool reported, const Draft& draft);

  Obligation result_;
};

Citation Cite(const Moment& moment);

// Has each doubt, and each further exit of an open network, depend on the first finding with its
// cause.
void LinkCauses(const std::vector<Obligation*>& obligations);

}  // namespace evpack::verifier
