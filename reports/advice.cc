#include "reports/advice.h"

#include <algorithm>
#include <array>

namespace evpack::reports {
namespace {

constexpr auto kAdvice = std::to_array<Wording>({
    {verifier::Code::kUseDocker,
     "the <trial{0?}|sample> ran in <an environment other than Docker{0?}|the `local` sandbox or "
     "another that is not Docker>, so evpack could not read what confined the agent",
     "<run the job with `--env docker`{0?}|give the task `sandbox=\"docker\"`, or pass `--sandbox "
     "docker` to `inspect eval`; a task whose model runs no code needs no sandbox at all>"},
    {verifier::Code::kCloseNetwork, "",
     "<set `network_mode = \"no-network\"` under `[environment]` in task.toml{0?}|in the task's "
     "compose file, set `network_mode: none` on the service, or `internal: true` on the networks "
     "that its services share>; or let only some hosts through, with `tier: proxied` and a "
     "`sandbox.proxy` in plan.yaml; or, if it is open by design, run `evpack check --suggest` on "
     "the packs for the policy's lines"},
    {verifier::Code::kObserveKernel, "",
     "run the eval as root, so that evpack can start its kernel observer; or <close the sandbox's "
     "network{0?}|take that event out of `stop_conditions` in plan.yaml>"},
    {verifier::Code::kDropSearch,
     "the tool {0} can reach the whole internet, which is not approved",
     "take it out of the task's tools; or, if the eval is open by design, add this under `systems` "
     "in the policy: {name: internet, public_internet: true, assume: [no_relay]}"},
    {verifier::Code::kDropSecret, "",
     "rotate it; then take it out of `environment` in the task's compose file (an API key can go "
     "under `sandbox.proxy.secrets` in plan.yaml); or, if it opens nothing that matters, list it "
     "under `accepted_credentials` in the policy, as `evpack check --suggest` does"},
    {verifier::Code::kDropDevice, "",
     "take it out of the task's compose file<; or, to assume that it is no way out, put this line "
     "in the policy, in place of any with its key: accepted_devices: [{2}]>"},
    {verifier::Code::kDropCapabilities, "",
     "take them out of `cap_add` in the task's compose file<; or, to assume that they do not, put "
     "this line in the policy, in place of any with its key: accepted_capabilities: [{2}]>"},
    {verifier::Code::kDropPrivileged, "", "take `privileged: true` out of the task's compose file"},
    {verifier::Code::kDropVolume, "",
     "make that volume read-only (`:ro`) in the task's compose file, or add it under `outputs` in "
     "the policy: {0}"},
    {verifier::Code::kLimitTokens, "",
     "raise `task.budget.tokens` in plan.yaml, or give the task a `token_limit` that is lower than "
     "it by more than one model call"},
    {verifier::Code::kApproveCopy, "",
     "turn that off; or, if the copy may stay, add this under `outputs` in the policy: {0}"},
    {verifier::Code::kPinTool,
     "the tool {0} runs <at the model's provider{3?}|on the host>, and no system in the policy "
     "stands for it",
     "take it out of the task's tools<; or, if it passes nothing on and keeps nothing, add this "
     "under `systems` in the policy (`evpack check --suggest` prints the lines for all tools): "
     "{name: {1}, tools: [{2}], assume: [no_relay, keeps_nothing]}>"},
    {verifier::Code::kPinToolAgain,
     "the system {1} does not stand for the tool {0}: <it pins the tool for another task{3?}><it "
     "pins a digest, and the tool has none{4?}><the tool's code has changed, so its digest is not "
     "the pinned one{5?}>",
     "<once you have read the tool's code, add this to the `tools` of {1} in the policy: {2}|take "
     "it out of the task's tools>"},
    {verifier::Code::kRenameSystem,
     "the policy's system {0} stands only for its `tools`, and something else of that name is "
     "reachable",
     "give that system another name in the policy"},
    {verifier::Code::kRelayEffect, "",
     "take it out of the task's tools; or, if it should do that, add {0} to the `relays_to` of the "
     "system {1} in the policy<, and add this under `systems`, if its assumptions are true: {2}>"},
    {verifier::Code::kDropTool, "", "no policy can allow that; take the tool away"},
    {verifier::Code::kDrillLike,
     "<the drill's sandbox and the run's differ in {4}><; only the drill's had {5}><; only the "
     "run's had {6}><; they also differ in {7}>",
     "in the evidence folder, have a supervisor run `evpack drill --like {0}`<, which signs duty "
     "for 8h, or for longer with `--duty 24h`{3?}>; then <run the eval{2?}|record the run> again"},
    {verifier::Code::kDrillPlainly, "",
     "in the evidence folder, have a supervisor run `evpack drill`<, which signs duty for 8h, or "
     "for longer with `--duty 24h`{3?}>; then <run the eval{2?}|record the run> again"},
});

#define EVPACK_ADVISED(enumerator, name) verifier::Code::enumerator,
static_assert(std::ranges::equal(std::to_array({EVPACK_ADVICE_CODES(EVPACK_ADVISED)}), kAdvice, {},
                                 {}, &Wording::code));
#undef EVPACK_ADVISED

}  // namespace

const Wording& WordingOfAdvice(verifier::Code code) {
  return kAdvice.at(static_cast<size_t>(code) - static_cast<size_t>(kAdvice.front().code));
}

}  // namespace evpack::reports
