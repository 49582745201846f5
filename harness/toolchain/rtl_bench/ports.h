// The NPU's ports by their roles. The harness writes bind.h, which ties them to the Verilated model.
#pragma once

#include <cstdint>
#include <cstring>
#include <vector>

// A port of any width. One that the NPU lacks reads as `absent`, and writing it does nothing.
class Signal {
public:
    explicit Signal(uint64_t absent = 0) : absent_(absent) {}
    Signal(void* storage, unsigned bytes, unsigned bits)
        : storage_(storage), bytes_(bytes), bits_(bits), mask_(bits < 64 ? (1ULL << bits) - 1 : ~0ULL) {}

    bool exists() const { return storage_ != nullptr; }
    unsigned bits() const { return bits_; }
    uint8_t* bytes() const { return static_cast<uint8_t*>(storage_); }  // lowest first

    uint64_t get() const {
        if (bytes_ == 1) return *bytes();
        if (!storage_) return absent_;
        uint64_t value = 0;
        std::memcpy(&value, storage_, bytes_ < 8 ? bytes_ : 8);
        return value;
    }

    void set(uint64_t value) const {
        value &= mask_;
        if (bytes_ == 1) {
            *bytes() = static_cast<uint8_t>(value);
        } else if (storage_) {
            std::memset(storage_, 0, bytes_);
            std::memcpy(storage_, &value, bytes_ < 8 ? bytes_ : 8);
        }
    }

private:
    void* storage_ = nullptr;
    unsigned bytes_ = 0, bits_ = 0;
    uint64_t mask_ = 0, absent_ = 0;
};

struct ResetPort {
    Signal signal;
    bool active_level;
};

struct Ports {
    Signal clock, register_clock, irq, quiesce, resource_reset;
    std::vector<ResetPort> resets;

    Signal psel, penable, pwrite, paddr, pwdata, pstrb, prdata, pready{1}, pslverr;

    Signal arvalid, arready, araddr, arlen, arsize, arburst{1}, arid;
    Signal rvalid, rready{1}, rdata, rresp, rlast, rid;
    Signal awvalid, awready, awaddr, awlen, awsize, awburst{1}, awid;
    Signal wvalid, wready, wdata, wstrb, wlast;
    Signal bvalid, bready{1}, bresp, bid;
};
