#include "evpack/writer.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zstd.h>

#include <algorithm>
#include <atomic>
#include <functional>
#include <thread>
#include <vector>

#include "base/file.h"
#include "base/text.h"
#include "format/limits.h"
#include "format/reader.h"
#include "writer/stream.h"

namespace evpack {
namespace {

using State = format::Ending::State;

struct Contents : format::PackVisitor {
  bool OnStream(const format::StreamHeader& read) override {
    header = read;
    return true;
  }
  void OnRecord(uint64_t /*index*/, const v1::Record* record) override {
    ASSERT_NE(record, nullptr);
    records.push_back(*record);
  }
  void OnAttachment(bool /*redacted*/, std::string_view name, std::string_view content) override {
    attachments += fmt::format("{}={} after {};", name, content, records.size());
  }
  void OnCheckpoint(const format::Checkpoint& checkpoint, uint64_t /*records*/) override {
    checkpoints.push_back(checkpoint);
  }
  void OnEnd(const format::Ending& ending) override { states.push_back(ending.state); }

  format::StreamHeader header;
  std::vector<v1::Record> records;
  std::string attachments;
  std::vector<format::Checkpoint> checkpoints;
  std::vector<State> states;
};

v1::Gap Gap(const std::string& reason) {
  v1::Gap gap;
  gap.set_reason(reason);
  return gap;
}

std::string Refusal(const std::function<void()>& call) {
  try {
    call();
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "accepted";
}

class Writing : public testing::Test {
 protected:
  void TearDown() override { unlink(path_.c_str()); }

  std::string Bytes() const { return ReadFile(path_, 64 * format::kMiB); }
  Contents Read() const {
    Contents contents;
    format::ReadPack(OpenToRead(path_).get(), path_, contents);
    return contents;
  }

  const Key key_ = Key::Generate("tester");
  const StreamOptions options_{"harness", NewRunId()};
  const std::string path_ = testing::TempDir() + Hex(options_.run_id) + ".evpack";
};

TEST_F(Writing, RoundTrips) {
  Writer writer(path_, key_, {"drill", options_.run_id, true});
  const int64_t before = WallNow();
  const uint32_t source = writer.AddSource({});
  writer.Append(source, Gap("\xff"));
  writer.Attach("prompt", "hello");
  v1::Record exact;
  exact.mutable_source()->set_id(7);
  writer.Append(exact);
  EXPECT_EQ(writer.AddSource({}), 8U);
  writer.Seal(42);

  const Contents read = Read();
  EXPECT_EQ(read.states, std::vector{State::kSealed});
  EXPECT_EQ(read.header.Origin(), "evpack/" + Hex(options_.run_id) + "/drill");
  EXPECT_EQ(read.header.key.ToString(), key_.Public());
  EXPECT_TRUE(read.header.standalone);
  EXPECT_EQ(read.attachments, "prompt=hello after 2;");
  ASSERT_EQ(read.records.size(), 5U);
  EXPECT_EQ(read.records[0].source_id(), read.records[0].source().id());
  EXPECT_EQ(read.records[0].source().clock(), MonoClockName());
  EXPECT_EQ(read.records[1].source_id(), source);
  EXPECT_EQ(read.records[1].gap().reason(), "\xff");
  EXPECT_GE(read.records[1].wall_ns(), before);
  EXPECT_TRUE(read.records[1].has_mono_ns());
  EXPECT_EQ(read.records[2].SerializeAsString(), exact.SerializeAsString());
  EXPECT_TRUE(read.records[4].has_seal());
  EXPECT_EQ(read.records[4].wall_ns(), 42);

  const v1::Pin pin = writer.Pin();
  EXPECT_EQ((format::Checkpoint{pin.origin(), pin.size(), pin.root()}), read.checkpoints.back());
  EXPECT_EQ(format::OpenCheckpoint(writer.Checkpoint(), read.header.key), read.checkpoints.back());
}

TEST_F(Writing, LeavesAPackThatPlainZstdAndProtobufRead) {
  Writer writer(path_, key_, options_);
  writer.Append(1, Gap("one"));
  writer.Attach("name", "content");
  writer.Seal();
  const std::string pack = Bytes();
  std::string raw(4096, '\0');
  raw.resize(ZSTD_decompress(raw.data(), raw.size(), pack.data(), pack.size()));
  v1::Records records;
  ASSERT_TRUE(records.ParseFromString(raw));
  EXPECT_EQ(records.record_size(), 2);
}

TEST_F(Writing, KeepsWhatWasFlushedAndWritesNothingWhenDestroyed) {
  {
    Writer writer(path_, key_, options_);
    EXPECT_EQ(Read().checkpoints.size(), 1U);
    writer.Append(1, Gap("kept"));
    writer.Flush();
    writer.Append(1, Gap("lost"));
  }
  EXPECT_EQ(Read().states, std::vector{State::kUnfinished});
  EXPECT_EQ(Read().records.size(), 1U);
}

TEST_F(Writing, SignsAFullChunkUnasked) {
  Writer writer(path_, key_, options_);
  for (int i = 0; i < 4; ++i) writer.Append(1, Gap(std::string(format::kMiB / 4, 'x')));
  EXPECT_FALSE(Read().records.empty());
}

TEST_F(Writing, SignsOnAnAppendASecondAfterTheOldestUnsignedRecord) {
  static int64_t now = 0;
  const auto key = std::make_shared<format::SecretKey>(format::SecretKey::Generate("tester"));
  writer::Stream stream(writer::Output::Create(path_),
                        {.id = options_.run_id, .name = "a", .key = key->public_key()}, key,
                        [] { return now; });
  const std::pair<int64_t, size_t> steps[] = {{kHour, 0}, {kSecond - 1, 0}, {1, 3}, {kHour, 3}};
  for (const auto& [wait, signed_records] : steps) {
    now += wait;
    stream.Append("");
    EXPECT_EQ(Read().records.size(), signed_records);
  }
}

// Each thread numbers its items, and every hundredth is an attachment.
TEST_F(Writing, LosesAndReordersNothingAcrossEightThreads) {
  constexpr int kItems = 2000;
  struct Counting : Contents {
    void OnRecord(uint64_t index, const v1::Record* record) override {
      Contents::OnRecord(index, record);
      if (record != nullptr && record->has_gap())
        Count(record->source_id(), record->gap().reason());
    }
    void OnAttachment(bool /*redacted*/, std::string_view name, std::string_view content) override {
      Count(std::stoul(std::string(name)), content);
    }
    void Count(size_t source, std::string_view item) {
      EXPECT_EQ(Trim(item), std::to_string(counts.at(source - 1)++));
    }
    std::vector<int> counts = std::vector<int>(8);
  } read;

  Writer writer(path_, key_, options_);
  std::vector<std::thread> threads(8);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      const uint32_t source = writer.AddSource({});
      for (int i = 0; i < kItems; ++i) {
        // Now and then an append fills a chunk, and so writes.
        const std::string item = fmt::format("{:{}}", i, i % 700 == 1 ? format::kMiB : 100);
        if (i % 100 == 50) {
          writer.Attach(std::to_string(source), item);
        } else {
          writer.Append(source, Gap(item));
        }
        if (i % 250 == 0) {
          writer.Flush();
          EXPECT_GT(writer.Pin().size(), 1U);
        }
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  writer.Flush();
  format::ReadPackFile(path_, read);
  EXPECT_EQ(read.counts, std::vector<int>(8, kItems));
  EXPECT_TRUE(std::ranges::is_sorted(read.records, {}, &v1::Record::mono_ns));
}

TEST_F(Writing, SealsExactlyWhatItAcceptedFromRacingThreads) {
  Writer writer(path_, key_, options_);
  std::atomic<size_t> accepted = 0;
  std::vector<std::thread> threads(8);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      const std::string refusal = Refusal([&] {
        for (int i = 0; i < 500; ++i, ++accepted) writer.Append(1, Gap("x"));
        writer.Seal();
        writer.Append(1, Gap("late"));
      });
      EXPECT_NE(refusal.find("is sealed"), std::string::npos) << refusal;
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(Read().states, std::vector{State::kSealed});
  EXPECT_EQ(Read().records.size(), accepted + 1);
}

// Spoils each `string` under `message` in turn, and calls `visit` with the field's name.
void SpoilEachString(google::protobuf::Message& message,
                     const std::function<void(const std::string&)>& visit) {
  const auto& access = *message.GetReflection();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const auto* field = message.GetDescriptor()->field(i);
    if (field->type() == field->TYPE_MESSAGE) {
      if (field->is_repeated()) access.AddMessage(&message, field);
      SpoilEachString(field->is_repeated() ? *access.AddMessage(&message, field)
                                           : *access.MutableMessage(&message, field),
                      visit);
    } else if (field->type() == field->TYPE_STRING) {
      if (field->is_repeated()) {
        for (const char* text : {"good", "\xff"}) {
          access.AddString(&message, field, std::string(text));
        }
      } else {
        access.SetString(&message, field, std::string("\xff"));
      }
      visit(std::string(field->full_name()));
    }
    access.ClearField(&message, field);
  }
}

TEST_F(Writing, RefusesInvalidUtf8InEveryStringOfTheSchema) {
  Writer writer(path_, key_, options_);
  v1::Record record;
  int fields = 0;
  SpoilEachString(record, [&](const std::string& field) {
    const auto refuses = [&](const std::function<void()>& call) {
      EXPECT_TRUE(Refusal(call).starts_with(field + " is not valid UTF-8")) << field;
    };
    ++fields;
    refuses([&] { writer.Append(record); });
    if (record.has_request()) refuses([&] { writer.Append(1, record.request()); });
    if (record.has_file_write()) refuses([&] { writer.Append(1, record.file_write()); });
    if (record.has_process()) refuses([&] { writer.Append(1, record.process()); });
    if (record.has_plan()) refuses([&] { writer.Append(1, record.plan()); });
    if (field == "evpack.v1.Source.name") refuses([&] { writer.AddSource(record.source()); });
  });
  EXPECT_GT(fields, 50);
  writer.Seal();
  EXPECT_EQ(Read().records.size(), 1U);
}

TEST_F(Writing, TellsUtf8FromWhatOnlyLooksLikeIt) {
  Writer writer(path_, key_, options_);
  v1::Request request;
  for (const char* text : {"\x7f", "\xc2\x80", "\xe0\xa0\x80", "\xed\x9f\xbf", "\xef\xbf\xbf",
                           "\xf0\x90\x80\x80", "a\xf4\x8f\xbf\xbfz"}) {
    request.set_label(text);
    writer.Append(1, request);
  }
  for (const char* text : {"\x80", "\xc1\xbf", "\xc2z", "\xe0\x9f\xbf", "\xed\xa0\x80", "\xe2\x82",
                           "\xf0\x8f\xbf\xbf", "\xf4\x90\x80\x80", "\xf5\x80\x80\x80"}) {
    request.set_label(text);
    EXPECT_THROW(writer.Append(1, request), Error) << Printable(text);
  }
  writer.Flush();
  EXPECT_EQ(Read().records.size(), 7U);
}

TEST_F(Writing, StaysWithinTheLimitBetweenCheckpointsWithoutAFlush) {
  struct Sizes : Contents {
    void OnAttachment(bool /*redacted*/, std::string_view name, std::string_view content) override {
      bytes += name.size() + content.size();
    }
    size_t bytes = 0;
  } read;
  Writer writer(path_, key_, options_);
  const std::string content(format::kMaxAttachment, 'x');
  for (const char name : {'a', 'b'}) {
    writer.Attach(std::string(format::kMaxAttachmentName, name), content);
  }
  format::ReadPackFile(path_, read);
  EXPECT_GT(read.bytes, format::kMaxUnsigned);
  EXPECT_EQ(read.states, std::vector{State::kUnfinished});
}

TEST_F(Writing, GoesOnAfterARefusedArgument) {
  Writer writer(path_, key_, options_);
  EXPECT_THROW(writer.Append(1, Gap(std::string(format::kMaxRecord, 'x'))), Error);
  EXPECT_THROW(writer.Append(0, v1::Seal()), Error);
  EXPECT_THROW(writer.Append(1, v1::Records()), Error);
  EXPECT_THROW(writer.Attach("", "x"), Error);
  EXPECT_THROW(writer.Attach("big", std::string(format::kMaxAttachment + 1, 'x')), Error);
  writer.Seal();
  EXPECT_EQ(Read().states, std::vector{State::kSealed});
  EXPECT_EQ(Read().records.size(), 1U);
}

TEST_F(Writing, TakesARecordAtTheLimit) {
  Writer writer(path_, key_, options_);
  v1::Record record;
  *record.mutable_gap() = Gap(std::string(format::kMaxRecord - 11, 'x'));
  ASSERT_EQ(record.ByteSizeLong(), format::kMaxRecord);
  writer.Append(record);
  writer.Seal();
  EXPECT_EQ(Read().states, std::vector{State::kSealed});
}

TEST_F(Writing, AddsNothingAfterTheSeal) {
  Writer writer(path_, key_, options_);
  writer.Seal();
  const std::string sealed = Bytes();
  EXPECT_THROW(writer.Append(1, Gap("late")), Error);
  EXPECT_THROW(writer.Attach("late", ""), Error);
  EXPECT_THROW(writer.Seal(), Error);
  writer.Flush();
  EXPECT_THROW(Writer(path_, key_, options_), Error);
  EXPECT_EQ(Bytes(), sealed);
}

TEST_F(Writing, LeavesNoFileForBadOptions) {
  EXPECT_THROW(Writer(path_, key_, {"Not Valid", options_.run_id}), Error);
  EXPECT_THROW(Writer(path_, key_, {"harness", "short"}), Error);
  EXPECT_NE(access(path_.c_str(), F_OK), 0);
}

TEST_F(Writing, KeepsItsFirstErrorAndRaisesNoSignalOnASocket) {
  int ends[2];
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
  const Fd ours(ends[0]);
  Writer writer(ours.get(), key_, options_);
  writer.Flush();
  close(ends[1]);
  writer.Append(1, Gap("x"));
  const std::string first = Refusal([&] { writer.Flush(); });
  EXPECT_NE(first.find("cannot write"), std::string::npos) << first;
  EXPECT_EQ(Refusal([&] { writer.Append(1, Gap("y")); }), first);
  EXPECT_EQ(Refusal([&] { writer.Seal(); }), first);
  EXPECT_EQ(Refusal([&] { writer.Checkpoint(); }), first);
}

TEST_F(Writing, WaitsForRoomInANonBlockingPipe) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  ASSERT_EQ(fcntl(ends[1], F_SETFL, O_NONBLOCK), 0);
  Contents read;
  std::thread reader([&] { format::ReadPack(Fd(ends[0]).get(), "pipe", read); });
  Writer writer(ends[1], key_, options_);
  writer.Attach("large", std::string(format::kMiB, 'x'));
  writer.Seal();
  close(ends[1]);
  reader.join();
  EXPECT_EQ(read.states, std::vector{State::kSealed});
}

TEST_F(Writing, RefusesAForkedChild) {
  Writer writer(path_, key_, options_);
  writer.Append(1, Gap("parent"));
  const pid_t child = fork();
  if (child == 0) {
    const auto refused = [](const std::function<void()>& call) {
      return Refusal(call).find("forked child") != std::string::npos;
    };
    _exit(refused([&] { writer.Append(1, Gap("child")); }) && refused([&] { writer.Seal(); }) ? 0
                                                                                              : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  writer.Seal();
  EXPECT_EQ(Read().states, std::vector{State::kSealed});
  EXPECT_EQ(Read().records.size(), 2U);
}

}  // namespace
}  // namespace evpack
