#include <filesystem>
#include <fstream>
#include <thread>

#include "client/local/op.h"
#include "client/transport/connection.h"
#include "judge_store/outage.h"
#include "proto/grpc_status.h"
#include "tests/support/client_helpers.h"
#include "tests/support/daemon_process.h"
#include "tests/support/matchers.h"
#include "tests/support/postgres_process.h"

namespace kjudge {
namespace {

class FailoverTest : public testing::TestWithParam<int> {
 protected:
  static std::string AddressOf(const DaemonProcess& daemon) {
    return daemon.Connect().connection().address().ToString();
  }

  Client ConnectToBoth() const {
    return Client::Connect({.server = AddressOf(first_) + "," + AddressOf(second_),
                            .timeout = std::chrono::seconds(2),
                            .on_unreachable = OnUnreachable::kStrict})
        .value();
  }

  static OpVariant Copying(const std::string& name, const std::function<void()>& also) {
    return {name, "1",
            [also](const CheckedProblem&, std::span<const InputBuffer> inputs, OutputBuffer out) {
              also();
              std::ranges::copy(inputs[0], out.begin());
              return absl::OkStatus();
            }};
  }

  // The pick between a slow default and a fast variant that also does this; or the error.
  static std::string PickOfOp(const Client& client, const std::function<void()>& also = [] {}) {
    const auto dawdle = [] { std::this_thread::sleep_for(std::chrono::milliseconds(5)); };
    const Op op =
        Op::Create(client, "test.copy", {Copying("slow", dawdle), Copying("fast", also)}).value();
    const std::vector<float> x = {1, 2, 3};
    const auto pick = op.Pick(QueryOf("test.copy f32:3"), std::array{BytesIn(x)}, 12);
    return pick.ok() ? pick->name : pick.status().ToString();
  }

  DaemonProcess first_;
  DaemonProcess second_;
};

TEST_P(FailoverTest, CallsRunsAndTheWatchMoveToTheNextDaemonAndStayThere) {
  ASSERT_OK(first_.Start());
  ASSERT_OK(second_.Start());
  const Client client = ConnectToBoth();
  const Query query = QueryOf("neg f32:3");
  ASSERT_OK(client.Pick(query));
  EXPECT_EQ(client.Status().value().server, AddressOf(first_));

  first_.Halt(GetParam());
  const std::vector<float> x = {1, -2, 3};
  std::vector<float> y(3);
  EXPECT_OK(client.Run(query, std::array{BytesIn(x)}, BytesOut(y)));
  EXPECT_THAT(y, testing::ElementsAre(-1, 2, -3));
  first_.Stop(SIGKILL);
  ASSERT_OK(first_.Start());
  EXPECT_EQ(client.Status().value().server, AddressOf(second_));

  // Only a watch on the same daemon lets a pick be cached.
  ASSERT_TRUE(Eventually([&] { return client.Pick(query).value() == client.Pick(query).value(); }));
  const std::string winner = client.Pick(query).value()->candidates[0].name;
  ASSERT_OK(second_.Connect().Ban("neg", winner));
  EXPECT_TRUE(Eventually([&] { return client.Pick(query).value()->candidates[0].name != winner; }));
}

INSTANTIATE_TEST_SUITE_P(KilledOrFrozen, FailoverTest, testing::Values(SIGKILL, SIGSTOP));

TEST_F(FailoverTest, TuningThatLosesItsDaemonGoesOnWithTheNext) {
  ASSERT_OK(first_.Start({"--devices", "none"}));
  ASSERT_OK(second_.Start({"--devices", "none"}));
  EXPECT_EQ(PickOfOp(ConnectToBoth(), [this] { first_.Stop(SIGKILL); }), "fast");
  EXPECT_EQ(second_.Connect().Status().value().measurements, 2);
}

TEST_F(FailoverTest, JobPickThatCannotBeStoredFollowsTheClientsRule) {
  PostgresProcess database;
  ASSERT_OK(database.Start());
  ASSERT_OK(first_.Start({"--store", database.url(), "--devices", "none"}));
  ASSERT_EQ(PickOfOp(first_.Connect()), "fast");
  database.Stop();
  ClientOptions options{.timeout = std::chrono::milliseconds(700),
                        .job = "j",
                        .on_unreachable = OnUnreachable::kFallback};
  EXPECT_EQ(PickOfOp(first_.Connect(options)), "slow");
  options.on_unreachable = OnUnreachable::kStrict;
  EXPECT_THAT(PickOfOp(first_.Connect(options)), testing::HasSubstr("the store is unavailable"));
  EXPECT_THAT(first_.Connect().Status().value().store_error, testing::HasSubstr("unavailable"));
}

TEST_F(FailoverTest, DaemonThatIsStartingIsWaitedForBeyondTheTimeout) {
  constexpr std::chrono::milliseconds kTimeout{2000};
  const TemporaryDirectory directory;
  const std::string worker = directory / "worker";
  std::ofstream(worker) << "#!/bin/sh\nuntil [ -e " << directory / "go"
                        << " ]; do kill -0 $PPID || exit; sleep 0.05; done\nexec "
                        << SiblingProgram("kjudge-worker") << " \"$@\"\n";
  std::filesystem::permissions(worker, std::filesystem::perms::owner_all);
  const Client client = first_.Connect({.timeout = kTimeout});
  const std::jthread clients([&] {
    EXPECT_TRUE(Eventually([&] {
      v1::EchoResponse reply;
      return IsDaemonStarting(client.connection().Call(&Connection::Stub::Echo, v1::EchoRequest(),
                                                       &reply, Connection::Patience{kTimeout}));
    }));
    const std::jthread picks([&] { EXPECT_OK(client.Pick(QueryOf("neg f32:3"))); });
    const std::jthread chooses([&] { EXPECT_EQ(PickOfOp(client), "fast"); });
    const std::jthread runs([&] {
      const std::vector<float> x = {1, -2, 3};
      std::vector<float> y(3);
      EXPECT_OK(client.Run(QueryOf("neg f32:3"), std::array{BytesIn(x)}, BytesOut(y)));
    });
    std::this_thread::sleep_for(kTimeout * 1.25);
    std::ofstream(directory / "go").put('\n');
  });
  EXPECT_OK(first_.Start({"--worker", worker, "--devices", "cpu"}));
}

TEST(StoreOutage, IsToldByItsDetailAndNotItsWords) {
  const grpc::Status sent = ToGrpc(StoreOutageError(std::string(5000, '\xff')));
  EXPECT_TRUE(IsStoreAway(FromGrpc(sent)));
  // Headers hold 8 KiB. A byte of the message may take three, and the details are in base 64.
  EXPECT_LT((3 * sent.error_message().size()) + (4 * sent.error_details().size() / 3), 7000);
  const auto unavailable = [](const std::string& message, const std::string& details) {
    return FromGrpc({grpc::StatusCode::UNAVAILABLE, message, details});
  };
  EXPECT_TRUE(IsStoreAway(unavailable("in other words", sent.error_details())));
  EXPECT_FALSE(IsStoreAway(unavailable("the store is unavailable", "")));
  EXPECT_FALSE(IsStoreAway(unavailable("the store is unavailable", "\xff")));
}

}  // namespace
}  // namespace kjudge
