// The harness at the other end of the pipes, and its memory. docs/reference/cosim-protocol.md has the lines.
#pragma once

#include <unistd.h>

#include <array>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <string>
#include <unordered_map>

class Host {
public:
    static constexpr unsigned PAGE_BYTES = 4096, MOST_VIOLATIONS = 8;

    struct Page {
        bool readable = false, writable = false;
        std::array<uint8_t, PAGE_BYTES> bytes{};
    };

    uint64_t cycle = 0;         // since power-on
    uint64_t last_traffic = 0;  // the cycle of the last beat, or of the last write to a register
    bool joins_writes = true;   // or else each beat is reported with its own cycle

    // What the RTL prints with $display must not be taken for an answer, so it goes to standard error.
    Host() : out_(fdopen(dup(STDOUT_FILENO), "w")) {
        dup2(STDERR_FILENO, STDOUT_FILENO);
        setvbuf(stdout, nullptr, _IOLBF, 0);
        setvbuf(out_, nullptr, _IOFBF, 1 << 16);
        std::ios::sync_with_stdio(false);
    }

    void answer(bool irq, const std::string& values) {
        report_writes();
        std::fprintf(out_, "ok %" PRIu64 " %d %" PRIu64 "%s\n", cycle, irq, cycle - last_traffic, values.c_str());
        std::fflush(out_);
    }

    void violation(const std::string& text) {
        if (++violations_ <= MOST_VIOLATIONS) std::fprintf(out_, "broke %" PRIu64 " %s\n", cycle, text.c_str());
    }

    // Software may have changed the memory.
    void forget_pages() {
        pages_.clear();
        violations_ = 0;
    }

    Page& page_of(uint64_t address) {
        last_traffic = cycle;
        auto [entry, fresh] = pages_.try_emplace(address / PAGE_BYTES);
        if (fresh) fetch(address - address % PAGE_BYTES, entry->second);
        return entry->second;
    }

    // A byte that the memory refuses is reported too.
    void write(Page& page, uint64_t address, uint8_t value) {
        if (page.writable) page.bytes[address % PAGE_BYTES] = value;
        bool follows = address == written_at_ + written_.size() / 2 && address % PAGE_BYTES != 0;
        if (!follows || !(joins_writes || cycle == written_in_)) report_writes();
        if (written_.empty()) written_at_ = address, written_in_ = cycle;
        written_ += "0123456789abcdef"[value >> 4];
        written_ += "0123456789abcdef"[value & 15];
    }

    void report_writes() {
        if (written_.empty()) return;
        std::fprintf(out_, "wrote %" PRIu64 " %" PRIu64 " %s\n", written_in_, written_at_, written_.c_str());
        written_.clear();
    }

private:
    void fetch(uint64_t address, Page& page) {
        report_writes();
        std::fprintf(out_, "need %" PRIu64 "\n", address);
        std::fflush(out_);
        std::string line;
        if (!std::getline(std::cin, line)) std::exit(0);
        page.readable = line.size() == 3 + 2 * PAGE_BYTES;
        page.writable = page.readable && line.compare(0, 2, "rw") == 0;
        auto digit = [&](size_t at) { return line[at] <= '9' ? line[at] - '0' : line[at] - 'a' + 10; };
        for (size_t at = 0; page.readable && at < PAGE_BYTES; ++at) {
            page.bytes[at] = static_cast<uint8_t>(digit(3 + 2 * at) << 4 | digit(4 + 2 * at));
        }
    }

    std::FILE* out_;
    std::unordered_map<uint64_t, Page> pages_;
    std::string written_;
    uint64_t written_at_ = 0, written_in_ = 0;
    unsigned violations_ = 0;
};
