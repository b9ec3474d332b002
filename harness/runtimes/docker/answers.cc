#include "harness/runtimes/docker/answers.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/utf8.h"
#include "harness/system/process.h"
#include "importers/docker.h"

namespace evpack::harness {
namespace {

config::Node TreeOfAnswer(const DockerEngine::Json& value) {
  using Kind = config::Node::Kind;
  if (value.is_null()) return {};
  if (value.is_string()) {
    std::string text = value;
    // A link may lead to a name that is not UTF-8.
    if (!IsUtf8(text)) {
      text = DockerEngine::Json::parse(
          value.dump(-1, ' ', false, DockerEngine::Json::error_handler_t::replace));
    }
    return {.kind = Kind::kScalar, .text = std::move(text)};
  }
  if (value.is_primitive()) return {.kind = Kind::kScalar, .text = value.dump(), .plain = true};
  config::Node tree{.kind = value.is_object() ? Kind::kMap : Kind::kList};
  for (const auto& member : value.items()) {
    config::Node& child = tree.children.emplace_back(TreeOfAnswer(member.value()));
    if (value.is_object()) child.key = member.key();
  }
  return tree;
}

// They name no file that anybody could look at.
void ClearOrigins(google::protobuf::Message& message) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const auto* field : fields) {
    if (field->message_type() == nullptr) continue;
    if (field->message_type() == v1::Origin::descriptor()) {
      reflection.ClearField(&message, field);
    } else if (!field->is_repeated()) {
      ClearOrigins(*reflection.MutableMessage(&message, field));
    } else {
      for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
        ClearOrigins(*reflection.MutableRepeatedMessage(&message, field, i));
      }
    }
  }
}

// An old engine forwards lookups from an internal network, but only to a resolver on its own
// loopback. The importer cannot know whether there is one, and leaves this exit in doubt.
bool IsLoopbackLeak(const v1::Exit& exit) {
  return exit.channel() == v1::Exit::RESOLVER && !exit.rules().empty() &&
         std::all_of(exit.rules().begin(), exit.rules().end(), [](const v1::Rule& rule) {
           return rule.uncertain().find("CVE-2024-29018") != std::string::npos;
         });
}

// An engine built from source may have no number, and is then taken for the oldest.
std::string NumberOrZero(const std::string& version) {
  return version.find_first_of("0123456789") == 0 ? version : "0";
}

// Whether rp_filter is seen to be on for the bridge of a network of Docker's. The bridge's name has
// the network's id, so wherever it is found is the right namespace.
bool FiltersSources(const DockerEngine& engine, const std::string& id) {
  const std::string bridge = fmt::format("/proc/sys/net/ipv4/conf/br-{:.12}/rp_filter", id);
  const auto look = [&] {
    bool on = false;
    for (const char* path : {bridge.c_str(), "/proc/sys/net/ipv4/conf/all/rp_filter"}) {
      char digit = '0';
      if (read(Fd(open(path, O_RDONLY | O_CLOEXEC)).get(), &digit, 1) != 1) return false;
      on = on || digit == '1' || digit == '2';
    }
    return on;
  };
  if (look()) return true;
  const Fd network(openat(engine.Process().get(), "ns/net", O_RDONLY | O_CLOEXEC));
  return network && RunInNamespace(network, look);
}

}  // namespace

AnswerReader::AnswerReader(const DockerEngine& engine, int64_t created)
    : engine_(engine), resolver_off_loopback_(engine.ResolverOffLoopbackSince(created)) {}

// The answer takes Podman a while.
const std::string& AnswerReader::AardvarkVersion() {
  if (!aardvark_) {
    const std::string said = DockerEngine::TextAt(
        engine_.CallForObject(fmt::format("GET {}/info", DockerEngine::kPodmanApi)),
        "/host/networkBackendInfo/dns/version");
    aardvark_ = NumberOrZero(said.substr(said.find(' ') + 1));
  }
  return *aardvark_;
}

std::vector<v1::FenceReading> AnswerReader::Read(const DockerEngine::Json& answers,
                                                 const std::string& agent,
                                                 const std::vector<std::string>& on_hub) {
  importers::FenceQuery query{.as = {{"service", agent},
                                     {"engine", engine_.name()},
                                     {"version", NumberOrZero(engine_.version())},
                                     {"rp_filter", "1"},
                                     {"hub", Join(on_hub, " ")}},
                              .all_are_peers = true};
  for (const DockerEngine::Json& answer : answers) {
    if (DockerEngine::At(answer, "/internal") == true &&
        DockerEngine::At(answer, "/dns_enabled") == true) {
      query.as["aardvark"] = AardvarkVersion();
    }
    // It matters to no other network.
    const std::string mode =
        DockerEngine::TextAt(answer, "/Options/com.docker.network.bridge.gateway_mode_ipv6");
    if (!mode.empty() && !FiltersSources(engine_, DockerEngine::TextAt(answer, "/Id"))) {
      query.as["rp_filter"] = "0";
    }
  }
  std::vector<v1::FenceReading> readings =
      importers::ImportInspections({{"the Docker engine's answer", {TreeOfAnswer(answers)}}}, query)
          .readings;
  for (v1::FenceReading& reading : readings) {
    ClearOrigins(reading);
    if (!resolver_off_loopback_) continue;
    auto& exits = *reading.mutable_fence()->mutable_network()->mutable_exits();
    exits.erase(std::remove_if(exits.begin(), exits.end(), IsLoopbackLeak), exits.end());
  }
  return readings;
}

}  // namespace evpack::harness
