#pragma once

#include "evpack/v1/policy.pb.h"
#include "evpack/v1/records.pb.h"
#include "verifier/evidence/moment.h"

// "What a record can do", in spec/claims.md.
namespace evpack::verifier {

// Whether a key of this role may sign such a record, or vouch for such coverage.
bool MaySign(v1::TrustedKey::Role role, v1::Record::BodyCase body);
bool MayCover(v1::TrustedKey::Role role, v1::Coverage coverage);

// `understood` says that the record has no unknown field or value.
bool IsFirm(const Observer& observer, const v1::Record& record, bool understood);
bool IsAboutSubject(const Observer& observer, const v1::Record& record);
// Known only once the streams are assembled.
bool IsPlanned(const Moment& record);

bool IsAct(const v1::Record& record);

}  // namespace evpack::verifier
