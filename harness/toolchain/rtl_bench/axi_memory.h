// An AXI4 slave that serves one read and one write at a time, and checks the master's side of the rules.
#pragma once

#include <algorithm>
#include <random>
#include <sstream>
#include <string>

#include "host.h"
#include "ports.h"

struct MemoryTiming {
    unsigned read = 1, write = 1, read_gap = 0, write_gap = 0;
    double back_pressure = 0;  // the percentage of cycles in which a channel is held up
    uint64_t seed = 0;
};

class AxiMemory {
public:
    AxiMemory(const Ports& ports, Host& host) : p_(ports), host_(host), bus_bytes_(ports.wdata.bits() / 8) {}

    void set_timing(const MemoryTiming& timing) {
        timing_ = timing;
        threshold_ = static_cast<uint64_t>(timing.back_pressure / 100 * 4294967296.0);
        random_.seed(static_cast<uint32_t>(timing.seed));
    }

    // The burst of that number from now, counting from 1, is answered with SLVERR. 0 is none.
    void fail_burst(uint64_t number) { bursts_to_failure_ = number; }

    // For so many cycles nothing new is offered or taken.
    void starve(uint64_t cycles) { starved_until_ = host_.cycle + cycles; }

    void check_quiet_in_reset() {
        if (p_.arvalid.get() || p_.awvalid.get() || p_.wvalid.get()) host_.violation("AXI: a VALID is high during reset");
    }

    // Before a rising edge: the slave's outputs.
    void drive() {
        p_.arready.set(!read_.beats && !held_up());
        if (read_.beats && !read_.wait && !read_offered_ && !held_up()) offer_read_beat();
        p_.rvalid.set(read_offered_);
        p_.awready.set(!write_.beats && !responding_ && !held_up());
        p_.wready.set(write_.beats && !write_.wait && !held_up());
        if (responding_ && !write_.wait && !response_offered_ && !held_up()) {
            response_offered_ = true;
            p_.bresp.set(write_.response);
            p_.bid.set(write_.id);
        }
        p_.bvalid.set(response_offered_);
    }

    // Once the master's outputs have settled: what the edge transfers.
    void sample() {
        check_held(ar_, "AR", p_.arvalid, p_.arready, {&p_.araddr, &p_.arlen, &p_.arsize, &p_.arburst, &p_.arid});
        check_held(aw_, "AW", p_.awvalid, p_.awready, {&p_.awaddr, &p_.awlen, &p_.awsize, &p_.awburst, &p_.awid});
        check_held(w_, "W", p_.wvalid, p_.wready, {&p_.wstrb, &p_.wlast}, true);
        sample_reads();
        sample_writes();
    }

private:
    enum Kind { FIXED, INCR, WRAP };
    enum Response { OKAY = 0, SLVERR = 2, DECERR = 3 };

    struct Burst {
        uint64_t address = 0, id = 0;
        unsigned beats = 0, length = 0, size = 1, kind = INCR, wait = 0, response = OKAY;
        bool failing = false;

        uint64_t beat_end() const { return address - address % size + size; }

        void advance() {
            --beats;
            uint64_t whole = uint64_t{size} * length;
            if (kind == WRAP) address = address - address % whole + beat_end() % whole;
            if (kind == INCR) address = beat_end();
        }
    };

    // What a master offered in the cycle before, and the slave did not take.
    struct Offer {
        bool waiting = false;
        std::string payload;
    };

    bool held_up() { return host_.cycle <= starved_until_ || (threshold_ && random_() < threshold_); }
    bool strobed(unsigned lane) const { return p_.wstrb.bytes()[lane / 8] >> lane % 8 & 1; }

    void broke(const std::string& text, uint64_t address) {
        std::ostringstream line;
        line << "AXI: " << text << ", at address 0x" << std::hex << address;
        host_.violation(line.str());
    }

    void check_held(Offer& offer, const char* channel, const Signal& valid, const Signal& ready,
                    std::initializer_list<const Signal*> fields, bool with_data = false) {
        bool waits = valid.get() && !ready.get();
        if (!offer.waiting && !waits) return;
        std::string payload;
        for (const Signal* field : fields) {
            if (field->exists()) payload.append(field->bytes(), field->bytes() + (field->bits() + 7) / 8);
        }
        for (unsigned lane = 0; with_data && lane < bus_bytes_; ++lane) {
            if (strobed(lane)) payload += static_cast<char>(p_.wdata.bytes()[lane]);
        }
        std::string name = channel;
        if (offer.waiting && !valid.get()) {
            host_.violation("AXI: " + name + "VALID fell before " + name + "READY");
        } else if (offer.waiting && payload != offer.payload) {
            host_.violation("AXI: the " + name + " channel changed while it waited for " + name + "READY");
        }
        offer = {waits, payload};
    }

    Burst accept(bool writing, const Signal& address, const Signal& length, const Signal& size,
                 const Signal& kind, const Signal& id) {
        Burst burst;
        burst.address = address.get(), burst.id = id.get(), burst.kind = kind.get();
        burst.beats = burst.length = length.get() + 1;
        burst.size = size.exists() ? 1U << size.get() : bus_bytes_;
        std::string name = writing ? "a write burst " : "a read burst ";
        if (burst.size > bus_bytes_) broke(name + "is wider than the bus", burst.address);
        burst.size = std::min(burst.size, bus_bytes_);
        uint64_t last = burst.beat_end() + uint64_t{burst.size} * (burst.length - 1) - 1;
        if (burst.kind == INCR && burst.address >> 12 != last >> 12) broke(name + "crosses 4 KiB", burst.address);
        if (burst.kind == FIXED && burst.length > 16) broke(name + "is FIXED and over 16 beats", burst.address);
        bool wraps = burst.length >= 2 && burst.length <= 16 && !(burst.length & (burst.length - 1));
        if (burst.kind == WRAP && (!wraps || burst.address % burst.size)) {
            broke(name + "is WRAP, and unaligned or not of 2, 4, 8 or 16 beats", burst.address);
        }
        if (burst.kind > WRAP) broke(name + "has the reserved type", burst.address);
        burst.failing = bursts_to_failure_ && !--bursts_to_failure_;
        return burst;
    }

    void offer_read_beat() {
        const Host::Page& page = host_.page_of(read_.address);
        uint64_t within = read_.address % Host::PAGE_BYTES;
        std::memcpy(p_.rdata.bytes(), &page.bytes[within - within % bus_bytes_], bus_bytes_);
        p_.rresp.set(read_.failing ? SLVERR : page.readable ? OKAY : DECERR);
        p_.rlast.set(read_.beats == 1);
        p_.rid.set(read_.id);
        read_offered_ = true;
    }

    void sample_reads() {
        if (read_.wait) {
            --read_.wait;
        } else if (read_offered_ && p_.rready.get()) {
            read_offered_ = false;
            read_.advance();
            read_.wait = read_.beats ? timing_.read_gap : 0;
        } else if (p_.arvalid.get() && p_.arready.get()) {
            read_ = accept(false, p_.araddr, p_.arlen, p_.arsize, p_.arburst, p_.arid);
            read_.wait = timing_.read - 1;
        }
    }

    void sample_writes() {
        if (write_.wait) {
            --write_.wait;
        } else if (response_offered_ && p_.bready.get()) {
            responding_ = response_offered_ = false;
        } else if (p_.wvalid.get() && p_.wready.get()) {
            take_write_beat();
            responding_ = !write_.beats;
            write_.wait = responding_ ? timing_.write - 1 : timing_.write_gap;
        } else if (p_.awvalid.get() && p_.awready.get()) {
            write_ = accept(true, p_.awaddr, p_.awlen, p_.awsize, p_.awburst, p_.awid);
        }
    }

    void take_write_beat() {
        if (p_.wlast.exists() && p_.wlast.get() != (write_.beats == 1)) {
            broke("WLAST is not on the last beat alone", write_.address);
        }
        Host::Page& page = host_.page_of(write_.address);
        if (write_.failing || !page.writable) write_.response = write_.failing ? SLVERR : DECERR;
        uint64_t lane_0 = write_.address - write_.address % bus_bytes_;
        bool outside = false;
        for (unsigned lane = 0; lane < bus_bytes_; ++lane) {
            if (!strobed(lane)) continue;
            outside |= lane_0 + lane < write_.address || lane_0 + lane >= write_.beat_end();
            if (!write_.failing) host_.write(page, lane_0 + lane, p_.wdata.bytes()[lane]);
        }
        if (outside) broke("WSTRB is set for a byte outside the transfer", write_.address);
        write_.advance();
    }

    const Ports& p_;
    Host& host_;
    const unsigned bus_bytes_;
    MemoryTiming timing_;
    std::mt19937 random_;
    uint64_t threshold_ = 0, bursts_to_failure_ = 0, starved_until_ = 0;
    Burst read_, write_;
    bool read_offered_ = false, responding_ = false, response_offered_ = false;
    Offer ar_, aw_, w_;
};
