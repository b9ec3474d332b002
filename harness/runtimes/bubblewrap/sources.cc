#include "harness/runtimes/bubblewrap/sources.h"

#include "harness/folder/supervisor.h"
#include "harness/observers/proxy/proxy.h"
#include "harness/observers/tracer/tracer.h"

namespace evpack::harness {

v1::Source HarnessSource() {
  v1::Source source =
      OutsideSource("harness", {v1::COVERAGE_FENCE, v1::COVERAGE_CREDENTIALS, v1::COVERAGE_STOP});
  for (const char* spot : {
           "secrets in mounted files or standard input, and variables that do not look like one",
           "reads of a secret in the environment",
           "what the other end of a standard stream does with the command's output",
           "named pipes in the system's directories, or made by the host during the run",
           "sockets that the host binds in a mount for under a second, or by a relative path",
           "sockets that are bound in a mount from another network namespace during the run",
       }) {
    source.add_blind_spots(spot);
  }
  return source;
}

v1::Source TracerSource() {
  v1::Source source = OutsideSource("tracer", {v1::COVERAGE_NETWORK, v1::COVERAGE_FILES,
                                               v1::COVERAGE_PROCESSES, v1::COVERAGE_PRIVILEGES});
  for (const std::string& spot : Tracer::BlindSpots()) source.add_blind_spots(spot);
  return source;
}

v1::Source ExitSource(const std::string& exit) {
  v1::Source source = OutsideSource(exit, {v1::COVERAGE_NETWORK});
  source.set_subject(exit);
  for (const std::string& spot : Proxy::BlindSpots()) source.add_blind_spots(spot);
  return source;
}

v1::Source ServiceSource(const v1::Sandbox::Service& service) {
  v1::Source source = OutsideSource(service.name(), {});
  if (service.runs_agent_code()) source.set_vantage(v1::VANTAGE_INSIDE);
  source.set_subject(service.name());
  *source.mutable_coverage() = service.coverage();
  source.add_blind_spots("whatever the service does without logging it first");
  return source;
}

}  // namespace evpack::harness
