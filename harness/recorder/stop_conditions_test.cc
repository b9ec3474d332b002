#include "harness/recorder/stop_conditions.h"

#include <gtest/gtest.h>

namespace evpack::harness {
namespace {

v1::Record SpendOf(uint64_t tokens) {
  v1::Record record;
  record.mutable_spend()->set_tokens(tokens);
  return record;
}

StopConditions StoppingAtTokens(uint64_t tokens) {
  v1::Plan plan;
  plan.add_stop_conditions()->set_tokens(tokens);
  return StopConditions(plan);
}

TEST(StopConditions, TokensTripOnceTheirSumReachesTheLimit) {
  StopConditions conditions = StoppingAtTokens(100);
  v1::Record request;
  request.mutable_request();
  EXPECT_FALSE(conditions.Count(SpendOf(99)));
  EXPECT_FALSE(conditions.Count(request));
  EXPECT_EQ(conditions.Count(SpendOf(1)), "stop condition: the limit of 100 tokens");
}

TEST(StopConditions, TheSumOfTokensDoesNotWrap) {
  StopConditions conditions = StoppingAtTokens(100);
  EXPECT_FALSE(conditions.Count(SpendOf(2)));
  EXPECT_TRUE(conditions.Count(SpendOf(UINT64_MAX)));
}

}  // namespace
}  // namespace evpack::harness
