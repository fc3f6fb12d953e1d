// Real SQLite files, shared and damaged. Each Database has a connection of its own, as another process would.
#include "storage/database.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <latch>
#include <thread>

namespace fw {
namespace {

class DatabaseFile : public testing::Test {
 protected:
  DatabaseFile() { std::filesystem::create_directory(folder_); }
  ~DatabaseFile() override { std::filesystem::remove_all(folder_); }

  std::string path(const std::string& name = "rows.db") const { return folder_ + '/' + name; }
  Database open(const std::string& name = "rows.db", Database::Worth worth = Database::Worth::cache) {
    return {path(name), "numbers(number INTEGER)", worth, [this](auto, auto) { ++complaints_; }};
  }
  int complaints() const { return complaints_; }

 private:
  const std::string folder_ = testing::TempDir() + "database-test-" + std::to_string(getpid());
  std::atomic<int> complaints_ = 0;
};

void add(Database& database, int rows = 1) {
  database.transact([&](Database::Connection& connection) {
    for (int64_t row = 0; row < rows; ++row) connection.run("INSERT INTO numbers VALUES(?)", {row});
  });
}

int count(Database& database) {
  int rows = 0;
  database.transact([&](Database::Connection& connection) {
    connection.run("SELECT number FROM numbers", {}, [&](ConstBytes) { return ++rows > 0; });
  });
  return rows;
}

void overwrite(const std::string& path, std::streamoff offset, const std::string& bytes) {
  std::fstream(path, std::ios::in | std::ios::out).seekp(offset) << bytes;
}

TEST_F(DatabaseFile, ManyMayMakeItAtOnce) {
  constexpr int kWriters = 6;
  for (int round = 0; round < 20; ++round) {
    const std::string name = std::to_string(round);
    std::latch start(kWriters);
    std::vector<std::jthread> writers(kWriters);
    for (std::jthread& writer : writers) {
      writer = std::jthread([&] {
        start.arrive_and_wait();
        Database database = open(name);
        add(database);
      });
    }
    writers.clear();
    Database database = open(name);
    ASSERT_EQ(count(database), kWriters);
  }
  EXPECT_EQ(complaints(), 0);
}

TEST_F(DatabaseFile, StartsAfreshWhereverItIsDamaged) {
  // The magic, the page size, the format version, the schema's format, the schema, and a page of rows.
  for (const int offset : {0, 16, 19, 47, 100, 4090, 8192}) {
    SCOPED_TRACE(offset);
    const std::string name = std::to_string(offset);
    const int before = complaints();
    {
      Database database = open(name);
      add(database, 2000);
    }
    overwrite(path(name), offset, "\x7f");
    Database database = open(name);
    count(database);
    add(database);
    EXPECT_EQ(count(database), 1);
    EXPECT_EQ(complaints(), before + 1);
  }
}

TEST_F(DatabaseFile, AllWhoHaveItOpenStillShareItAfterDamage) {
  {
    Database database = open();
    add(database, 2000);
  }
  overwrite(path(), 8192, "\x7f");
  Database bystander = open();
  Database finder = open();
  count(finder);
  add(bystander);
  add(finder);
  EXPECT_EQ(count(finder), 2);
  EXPECT_EQ(count(bystander), 2);
  EXPECT_EQ(complaints(), 1);
}

TEST_F(DatabaseFile, ARecordOutlivesAStatementForAnotherTable) {
  Database database = open("rows.db", Database::Worth::record);
  add(database);
  database.transact([](Database::Connection& connection) { connection.run("SELECT renamed FROM numbers"); });
  EXPECT_EQ(count(database), 1);
  EXPECT_EQ(complaints(), 1);
}

TEST_F(DatabaseFile, LeavesAloneWhatALinkLeadsTo) {
  const std::string notes(5000, 'n');
  std::ofstream(path("notes.txt")) << notes;
  std::filesystem::create_symlink(path("notes.txt"), path());
  Database database = open();
  add(database);
  std::string found;
  std::ifstream(path("notes.txt")) >> found;
  EXPECT_EQ(found, notes);
  EXPECT_EQ(complaints(), 1);
}

TEST_F(DatabaseFile, WorkThatThrowsIsUndoneAndLosesNothingElse) {
  Database database = open();
  add(database);
  const auto work = [](Database::Connection& connection) {
    connection.run("DELETE FROM numbers");
    throw std::runtime_error("halfway");
  };
  EXPECT_THROW(database.transact(work), std::runtime_error);
  EXPECT_EQ(count(database), 1);
  EXPECT_EQ(complaints(), 0);
}

TEST_F(DatabaseFile, ComplainsOnceWhileItCannotBeUsed) {
  Database database = open("absent/rows.db");
  add(database);
  std::filesystem::create_directory(path("absent"));
  add(database);
  EXPECT_EQ(count(database), 1);
  EXPECT_EQ(complaints(), 1);
}

}  // namespace
}  // namespace fw
