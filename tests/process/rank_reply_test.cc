#include "proto/rank_reply.h"

#include "kjudge/v1/dispatch.pb.h"
#include "proto/convert.h"
#include "tests/support/matchers.h"

namespace kjudge {
namespace {

void ExpectProtobufsOwnBytes(const RankedList& list, const ReplyStamp& stamp) {
  v1::RankResponse message;
  ToProto(list, message.mutable_list());
  message.mutable_revision()->set_instance(stamp.instance);
  message.mutable_revision()->set_count(stamp.count);
  message.set_watch_key(stamp.watch_key);
  message.set_neighbours_key(stamp.neighbours_key);
  EXPECT_EQ(EncodeRetainedReply(list, stamp), message.SerializeAsString());
}

TEST(RankReply, EqualsProtobufsEncodingFromEmptyFieldsToTheLargest) {
  ExpectProtobufsOwnBytes({.candidates = {Candidate{}}}, {});
  for (const size_t length : {1, 20, 127, 128, 256}) {
    const std::string text(length, 'x');
    const Candidate candidate{
        {text, text + "o", DTypes(33, DType::kBool), text + "s", ~uint64_t{0}},
        text + "n",
        text + "d",
        true,
        Evidence::kMeasured,
        kUnbounded,
        kUnbounded - 1,
        kUnbounded - 2,
        kUnbounded - 3,
        1e-5,
        kUnbounded - 4,
        {},
        kUnbounded - 5,
        0.99};
    ExpectProtobufsOwnBytes({.structure_key = text, .candidates = std::vector(length, candidate)},
                            {~uint64_t{0}, ~uint64_t{1}, 3, 4});
  }
}

TEST(RankReply, KnowsEveryFieldOfTheSchema) {
  EXPECT_EQ(v1::RankResponse::descriptor()->field_count(), 4);
  EXPECT_EQ(v1::RankedList::descriptor()->field_count(), 6);
  EXPECT_EQ(v1::Candidate::descriptor()->field_count(), 14);
  EXPECT_EQ(v1::ImplId::descriptor()->field_count(), 5);
}

}  // namespace
}  // namespace kjudge
