// from_cpp KEY PACK records one blocked request.
#include <evpack/writer.h>

#include <iostream>

namespace v1 = evpack::v1;

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: from_cpp KEY PACK\n";
    return 2;
  }
  const evpack::Key key = evpack::Key::Load(argv[1]);
  evpack::Writer writer(argv[2], key, {.name = "proxy", .run_id = evpack::NewRunId()});

  v1::Source proxy;
  proxy.set_name("proxy");
  proxy.set_vantage(v1::VANTAGE_OUTSIDE);
  proxy.add_coverage(v1::COVERAGE_NETWORK);
  const uint32_t source = writer.AddSource(proxy);

  v1::Request request;
  request.set_host("registry.example");
  request.set_port(443);
  request.set_protocol(v1::PROTOCOL_TCP);
  request.set_outcome(v1::OUTCOME_BLOCKED);
  writer.Append(source, request);

  v1::SourceEnd end;
  end.set_dropped(0);
  writer.Append(source, end);
  writer.Seal();
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
