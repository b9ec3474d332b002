#include "harness/observers/sidecar/squid_sidecar.h"

#include <arpa/inet.h>
#include <fcntl.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "harness/folder/supervisor.h"
#include "harness/system/process.h"
#include "importers/squid_log_setup.h"
#include "schema/values.h"

namespace evpack::harness {
namespace {

namespace squid = importers::squid;

constexpr int64_t kLogInterval = 50 * kMillisecond;
constexpr int64_t kSettlePatience = 2 * kSecond;

Fd NetworkOfContainer(const DockerEngine& engine, const std::string& id) {
  const auto process =
      ContainerProcess::Of(engine.CallForObject("GET /containers/" + id + "/json"));
  Fd network = process ? process->Open("ns/net") : Fd();
  if (!network) Fail("the sandbox's network cannot be entered, to probe it from there");
  return network;
}

bool HasDirective(const squid::Conf& conf, std::string_view names) {
  return std::ranges::any_of(conf.directives(), [&](const squid::Directive& directive) {
    return squid::Among(directive.name, names) && Join(directive.words, " ") != "off" &&
           Join(directive.words, " ") != "deny all";
  });
}

v1::Source SidecarSource(const std::string& name) {
  v1::Source source = OutsideSource(name + " access log", {v1::COVERAGE_NETWORK});
  source.set_subject(name);
  for (const char* spot : {
           "methods, paths and TLS server names inside a tunnel",
           "Squid's own name lookups",
           "a program beside Squid that speaks to the sandbox by neither TCP nor UDP, or by way of "
           "the host",
           "a UDP socket beside Squid that lasts under two seconds, and sends the sandbox nothing",
           "a change to Squid's configuration in the moment in which Squid read it",
           "a swap of the whole of /etc, /tmp, /usr or /var after Squid read its configuration "
           "there",
       }) {
    source.add_blind_spots(spot);
  }
  return source;
}

}  // namespace

SquidSidecar::SquidSidecar(Recorder& recorder, const DockerEngine& engine, std::string name,
                           SquidProcess squid, const std::string& client, const Latch& shut)
    : recorder_(recorder),
      name_(std::move(name)),
      squid_(std::move(squid)),
      side_(engine, squid_, client),
      traffic_(squid_, side_),
      files_(Own(squid_.first.Open("root", O_PATH).Release(), "enter its files"),
             squid_.ConfiguredAt()),
      clients_network_(NetworkOfContainer(engine, client)),
      shut_(shut) {
  squid::Conf conf({squid_.ConfigPath()}, &files_);
  reading_ = squid::ImportFor(conf, side_.ranges).readings.at(0);
  squid::Rename(reading_, name_);
  reading_.set_instance(squid_.container);
  try {
    OpenLog(engine, conf);
  } catch (const Error& error) {
    tail_.reset();
    no_log_ = error.what();
  }
  const SquidProbe first = Ask();
  reading_.mutable_fence()->mutable_enforcers(0)->set_version(first.version);
  side_.Secure(squid_.first.Open("ns/net"));
  clients_.emplace(squid_, side_, tail_ ? &*tail_ : nullptr);
  source_ = recorder.Declare(SidecarSource(name_));
}

void SquidSidecar::OpenLog(const DockerEngine& engine, const squid::Conf& conf) {
  const importers::AccessLog whole = importers::WholeAccessLog(conf);
  log_.emplace(importers::SquidLogFormat(whole.setup.format, whole.setup.where),
               static_cast<importers::ActivitySink&>(*this));
  // With these, the address in the log need not be the client's.
  if (!HasDirective(conf, "client_netmask follow_x_forwarded_for proxy_protocol_access")) {
    log_->LeaveOut([this](std::string_view address) { return side_.IsOther(address); });
  }
  tail_.emplace(engine, squid_.container, files_, whole.path);
}

SquidProbe SquidSidecar::Ask() {
  const auto listener = std::ranges::find_if(squid_.listeners, [&](const auto& entry) {
    return squid::Among(entry.local.text, "0.0.0.0 :: " + side_.address);
  });
  if (listener == squid_.listeners.end()) Fail("its Squid does not listen on {}", side_.address);
  sockaddr_in proxy = Loopback(listener->port);
  if (inet_pton(AF_INET, side_.address.c_str(), &proxy.sin_addr) != 1) {
    Fail("the engine gives {} as its address", side_.address);
  }
  SquidProbe probe(squid_.first.Open("ns/net"), clients_network_, proxy);
  probes_.insert(probe.fenced.port());
  return probe;
}

template <typename Step>
void SquidSidecar::OrDoubt(const Step& step) {
  try {
    step();
  } catch (const std::exception& error) {
    Doubt(error.what());
  }
}

void SquidSidecar::Doubt(const std::string& reason) {
  {
    const std::lock_guard lock(mutex_);
    if (!doubts_.insert(reason).second) return;
  }
  v1::Gap gap;
  gap.set_reason(Printable(fmt::format("requests through {} may be missing: {}", name_, reason)));
  recorder_.Append(source_, RecordOf(gap));
  recorder_.tell()("warning: " + gap.reason());
}

void SquidSidecar::Distrust(const std::string& reason) {
  {
    const std::lock_guard lock(mutex_);
    if (!doubts_.insert(reason).second) return;
  }
  recorder_.AppendGap(
      Printable(fmt::format("{} may pass on more than its rules allow: {}", name_, reason)));
}

void SquidSidecar::Amend(std::vector<v1::FenceReading>& readings) {
  if (recorder_.ended() && !finished_) Settle();
  for (v1::FenceReading& reading : readings) {
    v1::Network& network = *reading.mutable_fence()->mutable_network();
    auto& relays = *network.mutable_relays();
    const auto relay = std::find_if(relays.begin(), relays.end(), [&](const v1::Relay& it) {
      return it.kind() == v1::Relay::MIRROR && it.name() == name_;
    });
    if (relay == relays.end()) continue;
    relays.erase(relay);
    v1::Exit& exit = *network.add_exits();
    exit.set_name(name_);
    exit.set_channel(v1::Exit::PROXY);
    exit.set_via(name_);
  }
  readings.push_back(reading_);
}

bool SquidSidecar::AwaitLogged(const v1::Probe& probe, int64_t patience_ns) {
  const int64_t until = MonoNow() + patience_ns;
  for (ReadLog(); probes_.contains(probe.port()) && MonoNow() < until; ReadLog()) {
    AwaitReadable(-1, kMillisecond);
  }
  return !probes_.contains(probe.port());
}

// The probe's line also shows that this is the log, and that it is read aright.
std::vector<v1::Probe> SquidSidecar::Probe() {
  if (!tail_) Doubt(no_log_);
  std::vector<v1::Probe> probes;
  OrDoubt([&] {
    const SquidProbe probe = Ask();
    probes = {probe.fenced, probe.control};
    if (!probe.fenced.has_arrived() || probe.fenced.arrived()) {
      recorder_.tell()(fmt::format(
          "warning: {} did not refuse a request for 127.0.0.1:{} with 403 or 407, so `reach` will "
          "not be proven; have it deny loopback addresses",
          Printable(name_), probe.fenced.port()));
    }
    if (tail_ && !AwaitLogged(probe.fenced, 5 * kSecond)) {
      Doubt("a probe did not appear in its access log");
    }
  });
  for (v1::Probe& probe : probes) probe.set_exit(name_);
  return probes;
}

void SquidSidecar::Begin() {
  OrDoubt([&] {
    ReadLog();
    CheckUnchanged();
    clients_->Settled();
  });
  probes_.clear();
  begun_ns_ = MonoNow();
  thread_ = std::thread(&SquidSidecar::Watch, this);
}

void SquidSidecar::OnRequest(int64_t began_wall_ns, const v1::Request& request) {
  if (request.host() == "127.0.0.1" && probes_.erase(request.port()) > 0) return;
  v1::Record record;
  *record.mutable_request() = request;
  const int64_t began_ns = Minus(MonoNow(), Minus(WallNow(), began_wall_ns));
  recorder_.ReportAt(begun_ns_ == 0 ? INT64_MAX : std::max(began_ns, begun_ns_), source_, record);
}

void SquidSidecar::OnBadLine(size_t /*line*/, std::string_view problem) {
  ++bad_lines_;
  Doubt(fmt::format("a line of its access log {}", problem));
}

void SquidSidecar::ReadLog() {
  if (!tail_ || !log_) return;
  for (std::string bytes = tail_->Take(); !bytes.empty(); bytes = tail_->Take()) log_->Feed(bytes);
}

void SquidSidecar::CheckUnchanged() {
  if (const auto intruder = clients_->Intruder()) Distrust(*intruder);
  // The removal of a container changes its files.
  const std::optional<std::string> changed = files_.Changed();
  if (changed && !squid_.Descriptors().empty()) Distrust(*changed + " was changed during the run");
}

void SquidSidecar::CheckTraffic() {
  try {
    if (const auto sent = traffic_.Sent()) Distrust(*sent);
  } catch (const std::exception& error) {
    Distrust(error.what());
  }
}

// After a stop, the engine's kill is on its way, and the moment before it must not be missed.
void SquidSidecar::Watch() {
  for (int64_t check_at = 0; !ending_ && !AwaitReadable(shut_.fd(), kLogInterval);) {
    // A line may trip a stop, so Squid is looked at between its writing and its report.
    std::string bytes;
    OrDoubt([&] { bytes = tail_ ? tail_->Take() : ""; });
    OrDoubt([&] { clients_->Settled(); });
    OrDoubt([&] {
      if (!log_ || bytes.empty()) return;
      log_->Feed(bytes);
      ReadLog();
    });
    CheckTraffic();
    if (MonoNow() < check_at || shut_.IsSet()) continue;
    OrDoubt([&] { CheckUnchanged(); });
    check_at = MonoNow() + kSecond;
  }
  if (!shut_.IsSet()) return;
  clients_->Shut();
  OrDoubt([&] {
    const int64_t until = MonoNow() + kSettlePatience;
    while (!clients_->Settled() && !squid_.Descriptors().empty() && MonoNow() < until) {
      AwaitReadable(-1, kMillisecond);
    }
  });
  OrDoubt([&] { CheckUnchanged(); });
  OrDoubt([&] { ReadLog(); });
}

void SquidSidecar::Join() {
  ending_ = true;
  if (thread_.joinable()) thread_.join();
}

void SquidSidecar::Settle() {
  clients_->Shut();
  shut_.Set();
  Join();
}

void SquidSidecar::Finish() {
  if (std::exchange(finished_, true)) return;
  Settle();
  CheckTraffic();
  OrDoubt([&] {
    const bool alive = !squid_.Descriptors().empty();
    const int64_t until = MonoNow() + 5 * kSecond;
    for (ReadLog(); tail_ && !alive && tail_->AwaitRest(until);) ReadLog();
    if (log_) log_->Finish();
    if (tail_ && !clients_->Settled()) {
      Doubt("Squid ended with a connection open, or its access log was rotated");
    }
  });
}

void SquidSidecar::End() { recorder_.Append(source_, RecordOf(Dropped(bad_lines_))); }

}  // namespace evpack::harness
