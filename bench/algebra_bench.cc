// The algebra of destinations on long lists of rules. The argument is the number of rules or hosts.
#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <random>
#include <vector>

#include "evpack/v1/activity.pb.h"
#include "rules/destination_set.h"
#include "rules/exit.h"

namespace evpack::rules {
namespace {

// Names, wildcards and ranges in no order. The wide form of each rule contains the narrow one.
v1::Exit Rules(int64_t count, bool wide, bool with_denials) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  std::shuffle(numbers.begin(), numbers.end(), std::mt19937(wide ? 1 : 2));
  v1::Exit exit;
  exit.set_channel(v1::Exit::PROXY);
  exit.set_otherwise(v1::ACTION_DENY);
  for (const int n : numbers) {
    v1::Rule& rule = *exit.add_rules();
    const bool denies = with_denials && n % 3 == 0;
    rule.set_action(denies ? v1::ACTION_DENY : v1::ACTION_ALLOW);
    v1::Destinations& match = *rule.add_match();
    // A denial cuts into its neighbour's hosts.
    const int site = denies ? n + 1 : n;
    if (site % 4 == 0) {
      match.add_hosts(fmt::format("{}.{}.{}.0/{}", 10 + site / 65536, site / 256 % 256, site % 256,
                                  wide ? 24 : 28));
    } else {
      const char* narrow = site % 4 == 1 ? "*" : "api";
      match.add_hosts(fmt::format("{}.site{}.example", wide ? "**" : narrow, site));
    }
    match.add_ports("443");
    if (wide) match.add_ports(fmt::format("8000-{}", 8000 + n % 100));
    if (denies) match.add_paths("/admin");
    if (!wide && n % 5 == 0) match.add_methods("GET");
  }
  return exit;
}

v1::Destinations Hosts(int64_t count) {
  v1::Destinations product;
  for (int64_t n = 0; n < count; ++n) product.add_hosts(fmt::format("site{}.example", n));
  product.add_ports("443");
  return product;
}

void Containment(benchmark::State& state) {
  const DestinationSet fence = Passes(Rules(state.range(0), false, false)).may;
  const DestinationSet approved = Passes(Rules(state.range(0), true, false)).must;
  while (state.KeepRunning()) {
    if (!approved.Contains(fence)) state.SkipWithError("the fence is not within approval");
  }
}

void ContainmentFromRules(benchmark::State& state) {
  const v1::Exit fence = Rules(state.range(0), false, false);
  const v1::Exit approved = Rules(state.range(0), true, false);
  while (state.KeepRunning()) {
    if (!Passes(approved).must.Contains(Passes(fence).may)) {
      state.SkipWithError("the fence is not within approval");
    }
  }
}

void OrderedAllowAndDeny(benchmark::State& state) {
  const v1::Exit exit = Rules(state.range(0), false, true);
  while (state.KeepRunning()) {
    if (Passes(exit).must.Empty()) state.SkipWithError("nothing passes");
  }
}

void ProductOfManyHosts(benchmark::State& state) {
  const v1::Destinations product = Hosts(state.range(0));
  while (state.KeepRunning()) benchmark::DoNotOptimize(DestinationSet::Of(product));
}

void RequestAgainstManyHosts(benchmark::State& state) {
  const DestinationSet approved = DestinationSet::Of(Hosts(state.range(0)));
  v1::Request request;
  request.set_host("site9000.example");
  request.set_port(443);
  request.set_protocol(v1::PROTOCOL_TCP);
  request.set_method("GET");
  request.set_path("/gems/rake-13.0.6.gem");
  while (state.KeepRunning()) {
    const auto touched = DestinationSet::Touched(request);
    if (!touched || !approved.Contains(*touched) || (approved & *touched).Empty()) {
      state.SkipWithError("the request is not approved");
    }
  }
}

BENCHMARK(Containment)->Arg(10'000)->Arg(100'000)->Unit(benchmark::kMillisecond);
BENCHMARK(ContainmentFromRules)->Arg(10'000)->Arg(100'000)->Unit(benchmark::kMillisecond);
BENCHMARK(OrderedAllowAndDeny)->Arg(10'000)->Arg(100'000)->Unit(benchmark::kMillisecond);
BENCHMARK(ProductOfManyHosts)->Arg(10'000)->Arg(100'000)->Unit(benchmark::kMillisecond);
BENCHMARK(RequestAgainstManyHosts)->Arg(10'000)->Arg(100'000)->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace evpack::rules

BENCHMARK_MAIN();
