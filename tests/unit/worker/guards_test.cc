// The guards whose cases no test could set up on loopback.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "net/http.h"
#include "net/rpc_credentials.h"
#include "net/token.h"
#include "runtime/base/allow_list.h"

namespace tenon {
namespace {

using testing::HasSubstr;

TEST(ListenAddress, NeedsBothTlsAndATokenOffLoopback) {
  EXPECT_TRUE(ListenAddress("0.0.0.0:1", {.tls_cert = "c", .token = "t"}).ok());
  EXPECT_THAT(ListenAddress("0.0.0.0:1", {.tls_cert = "c"}).status().message(),
              HasSubstr("add --token-file"));
  EXPECT_THAT(ListenAddress("0.0.0.0:1", {.token = "t"}).status().message(),
              HasSubstr("add --tls-cert"));
}

TEST(CredentialsToDial, SendNoTokenInClearOffLoopback) {
  const Address far{.host = "far.invalid", .port = 1};
  EXPECT_THAT(CredentialsToDial(far, {.token = "t"}).status().message(), HasSubstr("--tls-ca"));
  EXPECT_TRUE(CredentialsToDial(far, {.insecure = true, .token = "t"}).ok());
  EXPECT_TRUE(CredentialsToDial(far, {}).ok());
}

TEST(RefuseHttp, GivesAnotherMachineOnlyTheProbesInClear) {
  auto status = [](std::string_view path, std::string_view header, bool insecure) {
    const HttpCall call{.path = path, .authorization = header, .exposed = true};
    return RefuseHttp(call, {.insecure = insecure, .token = "t"}).value_or(HttpResponse{}).status;
  };
  EXPECT_EQ(status("/healthz", "", false), 200);
  EXPECT_EQ(status("/readyz", "", false), 200);
  EXPECT_EQ(status("/", "", false), 403);
  EXPECT_EQ(status("/", "Bearer t", false), 403);
  EXPECT_EQ(status("/", "", true), 401);
  EXPECT_EQ(status("/", "Bearer t", true), 200);
}

TEST(HoldsToken, TakesOnlyTheWholeToken) {
  for (const char* header : {"Bearer a:b", "bearer  a:b", "Basic dTphOmI=", "Basic OmE6Yg=="}) {
    EXPECT_TRUE(HoldsToken(header, "a:b")) << header;
  }
  for (const char* header :
       {"", "a:b", "Bearer", "Bearer a:", "Bearer a:bc", "Basic YTpi", "Basic !", "Digest a:b"}) {
    EXPECT_FALSE(HoldsToken(header, "a:b")) << header;
  }
}

TEST(AllowList, JudgesHostsAsTheyAreWritten) {
  const AllowList list =
      AllowList::Parse({}, {"db.invalid:5432,*.api.invalid", "[::1]:80", "/sockets"}).ValueOrDie();
  struct Case {
    std::string_view host;
    int port;
    bool allowed;
  };
  constexpr Case kCases[] = {
      {"DB.invalid.", 5432, true},
      {"db.invalid", 5433, false},
      {"adb.invalid", 5432, false},
      {"a.b.api.invalid", 1, true},
      {"api.invalid", 1, false},
      {"xapi.invalid", 1, false},
      {"/x/.api.invalid", 1, false},
      {"x,y.api.invalid", 1, false},
      {"::1", 80, true},
      {"[::1]", 80, true},
      {"::1", 81, false},
      {"/sockets", 5432, true},
      {"", 5432, false},
  };
  for (const Case& c : kCases) EXPECT_EQ(list.CheckHost(c.host, c.port).ok(), c.allowed) << c.host;
  for (const char* bad : {"", "a,", "*", "a:0", "a:70000", "a:b", "http://a", "a*.b"}) {
    EXPECT_FALSE(AllowList::Parse({}, {bad}).ok()) << bad;
  }
}

}  // namespace
}  // namespace tenon
