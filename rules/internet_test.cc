#include "rules/internet.h"

#include <gtest/gtest.h>

namespace evpack::rules {
namespace {

TEST(Internet, AnAddressIsPublicUpToTheEdgeOfEachSpecialRange) {
  for (const char* text : {"1.0.0.0", "9.255.255.255", "11.0.0.0", "100.128.0.0", "172.32.0.0",
                           "192.0.2.1", "223.255.255.255", "2000::", "2001:1::", "3fff::1"}) {
    EXPECT_TRUE(IsPublicAddress(ParseHost(text).value())) << text;
  }
  for (const char* text : {"0.0.0.0", "10.255.255.255", "100.127.255.255", "127.0.0.1",
                           "169.254.169.254", "172.31.0.1", "192.168.0.1", "255.255.255.255",
                           "::", "::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2001::1",
                           "2002:a00:1::", "fd00:ec2::254", "fe80::1", "ff02::1", "a.example"}) {
    EXPECT_FALSE(IsPublicAddress(ParseHost(text).value())) << text;
  }
}

TEST(Internet, ALocalNameMayOnlyBeLookedUp) {
  for (const char* name : {"localhost", "a.localhost", "db", "host.docker.internal", "a.b.local"}) {
    EXPECT_FALSE(PublicInternet().Contains(Destination{name, 80})) << name;
    EXPECT_TRUE(PublicInternet().Contains(Destination{name, 53, v1::PROTOCOL_DNS})) << name;
  }
  EXPECT_TRUE(PublicInternet().Contains(Destination{"internal.example", 80}));
}

}  // namespace
}  // namespace evpack::rules
