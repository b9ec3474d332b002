// P2 records understood: "Every record in evidence ... parses, has a wall time, belongs to a source
// that was declared once and has not ended, has no unknown field outside 1000 to 1999 and no
// unknown enum value, and fits the limits." The collector notes each stream's first that does not.
#include "verifier/claims/obligations.h"

namespace evpack::verifier {

Obligation RecordsUnderstood(const Run& run) {
  Check check("P2");
  for (const Stream* stream : run.assembly.streams) {
    if (!stream->flaw) continue;
    const auto& [index, what] = *stream->flaw;
    Draft draft{what.code, {stream->header.name, index}};
    draft.arguments.insert(draft.arguments.end(), what.arguments.begin(), what.arguments.end());
    check.Doubt(draft);
  }
  return check.Finish();
}

}  // namespace evpack::verifier
