// A simulated SoC's UART and JTAG pins, served on loopback. C++14 and POSIX; it needs no simulator's headers.
//
//     hil::Uart uart(24e6);   // the rate of the clock at which tick() is called
//     hil::Jtag jtag;
//     for (;;) {
//         top.uart_rx = uart.tick(top.uart_tx);
//         jtag.tick(top.tdo);
//         top.tck = jtag.tck, top.tms = jtag.tms, top.tdi = jtag.tdi, top.trst_n = jtag.trst_n;
//         ... one clock cycle ...
//     }
//
// The UART is an RFC 2217 port, and JTAG speaks OpenOCD's remote_bitbang. Their port numbers come from
// HIL_UART_PORT and HIL_JTAG_PORT, which a SimulatedBoard sets.
#ifndef HIL_PINS_H
#define HIL_PINS_H

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <string>

namespace hil {
namespace detail {

[[noreturn]] inline void fail(const std::string &message)
{
    std::fprintf(stderr, "hil_pins: %s\n", message.c_str());
    std::exit(2);
}

inline long setting(const char *name, long otherwise, long largest)
{
    const char *text = std::getenv(name);
    if (!text || !*text) return otherwise;
    char *end;
    const long value = std::strtol(text, &end, 10);
    if (*end || value < 1 || value > largest)
        fail(std::string(name) + " must be a number from 1 to " + std::to_string(largest));
    return value;
}

// A TCP port for one client at a time. Nothing here blocks, so the simulation runs with or without a client.
class Server {
public:
    static constexpr size_t BUFFER_BYTES = 1 << 16;
    std::string outgoing;

    explicit Server(long port) : listener_(socket(AF_INET, SOCK_STREAM, 0))
    {
        sockaddr_in address{};
        address.sin_family = AF_INET;
        address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        address.sin_port = htons(static_cast<uint16_t>(port));
        enable(listener_, SOL_SOCKET, SO_REUSEADDR);
        if (bind(listener_, reinterpret_cast<sockaddr *>(&address), sizeof address) || listen(listener_, 4))
            fail("cannot listen on port " + std::to_string(port) + ": " + std::strerror(errno));
        fcntl(listener_, F_SETFL, O_NONBLOCK);
    }
    Server(const Server &) = delete;
    Server &operator=(const Server &) = delete;
    ~Server()
    {
        hang_up();
        close(listener_);
    }

    // A system call costs as much as many cycles, so the socket is served by the host's time.
    bool due()
    {
        if (++ticks_ % 8) return false;
        const auto now = std::chrono::steady_clock::now();
        if (now < next_) return false;
        next_ = now + std::chrono::microseconds(300);
        return true;
    }
    void make_due() { next_ = {}; }

    bool connected() const { return client_ >= 0; }
    pollfd awaited() const { return {connected() ? client_ : listener_, POLLIN, 0}; }

    // Whether a new client has come.
    bool accept_client()
    {
        if (connected() || (client_ = accept(listener_, nullptr, nullptr)) < 0) return false;
        fcntl(client_, F_SETFL, O_NONBLOCK);
        enable(client_, IPPROTO_TCP, TCP_NODELAY);
        return true;
    }

    std::string receive()
    {
        if (!connected()) return {};
        char data[4096];
        const ssize_t count = recv(client_, data, sizeof data, 0);
        if (count == 0 || (count < 0 && !try_again())) hang_up();
        if (count <= 0) return {};
#ifdef TCP_QUICKACK
        // A client with Nagle's algorithm holds each small write until the last is acknowledged, which Linux
        // delays by 40 ms. The option does not last, so it is set after every read.
        enable(client_, IPPROTO_TCP, TCP_QUICKACK);
#endif
        return {data, static_cast<size_t>(count)};
    }

    void flush()
    {
        if (outgoing.empty()) return;
        const ssize_t count = send(client_, outgoing.data(), outgoing.size(), MSG_NOSIGNAL);
        if (count >= 0) outgoing.erase(0, static_cast<size_t>(count));
        else if (!try_again()) hang_up();
    }

    void hang_up()
    {
        if (connected()) close(client_);
        client_ = -1;
        outgoing.clear();
    }

private:
    static bool try_again() { return errno == EAGAIN || errno == EINTR; }
    static void enable(int descriptor, int level, int option)
    {
        const int on = 1;
        setsockopt(descriptor, level, option, &on, sizeof on);
    }

    int listener_, client_ = -1;
    unsigned ticks_ = 0;
    std::chrono::steady_clock::time_point next_{};
};

}  // namespace detail

// A serial adapter with eight data bits and no parity. It is a plain wire: it sends back to back, at the
// rate and with the stop bits that the host has set, and knows nothing of the design's own settings.
class Uart {
public:
    // `baud` and one stop bit hold until a client sets others.
    explicit Uart(double clock_hz, uint32_t baud = 115200)
        : server_(detail::setting("HIL_UART_PORT", 9825, 65535)), clock_hz_(clock_hz), baud_(baud)
    {
        if (!(clock_hz > 0) || !baud) detail::fail("the UART needs a clock and a baud rate above 0");
    }

    // Call once a clock cycle with the design's TX pin. Gives the level of its RX pin.
    bool tick(bool tx)
    {
        if (server_.due()) serve();
        listen_to(tx);
        return drive();
    }

    bool quiet() const { return to_design_.empty() && !sending_ && !hearing_ && server_.outgoing.empty(); }

private:
    friend class Idler;
    // RFC 854, 856, 858 and 2217.
    enum : uint8_t { SE = 240, SB = 250, WILL, WONT, DO, DONT, IAC };
    enum : uint8_t { BINARY = 0, SUPPRESS_GO_AHEAD = 3, COM_PORT = 44 };
    enum : uint8_t { BAUD = 1, DATA_SIZE, PARITY, STOP_SIZE, CONTROL, PURGE = 12, ANSWER = 100 };
    enum : uint8_t { NO_PARITY = 1, ONE_AND_A_HALF = 3 };
    enum class State { data, command, option, request, request_command };

    // Times are counted in bits, so a change of rate takes hold at once.
    bool drive()
    {
        if (sending_) {
            sent_bits_ += baud_ / clock_hz_;
            const double length = 9 + (stop_size_ == ONE_AND_A_HALF ? 1.5 : stop_size_);
            if (sent_bits_ >= length) sending_ = false, sent_bits_ -= length;
        }
        if (!sending_) {
            if (to_design_.empty()) return sent_bits_ = 0, true;
            frame_ = 0xfe00U | to_design_.front() << 1;
            to_design_.pop_front();
            sending_ = true;
        }
        return sent_bits_ >= 9 || (frame_ >> static_cast<int>(sent_bits_) & 1);
    }

    void listen_to(bool tx)
    {
        if (!hearing_) {
            hearing_ = was_high_ && !tx;
            heard_bits_ = 0, samples_ = 0;
        } else if ((heard_bits_ += baud_ / clock_hz_) >= samples_ + 0.5) {
            if (samples_ == 0) hearing_ = !tx;  // else it was a glitch
            else if (samples_ <= 8) heard_ = static_cast<uint8_t>(heard_ >> 1 | tx << 7);
            else {
                hearing_ = false;
                if (server_.connected() && server_.outgoing.size() < server_.BUFFER_BYTES) put(heard_);
            }
            ++samples_;
        }
        was_high_ = tx;
    }

    void serve()
    {
        if (server_.accept_client()) state_ = State::data;
        if (to_design_.size() < server_.BUFFER_BYTES && server_.outgoing.size() < 2 * server_.BUFFER_BYTES)
            for (const char byte : server_.receive()) take(static_cast<uint8_t>(byte));
        server_.flush();
    }

    void take(uint8_t byte)
    {
        const State state = state_;
        state_ = State::data;
        switch (state) {
        case State::data:
            if (byte == IAC) state_ = State::command;
            else to_design_.push_back(byte);
            break;
        case State::command:
            if (byte == IAC) to_design_.push_back(byte);
            else if (byte == SB) state_ = State::request, request_.clear();
            else if (byte >= WILL) state_ = State::option, verb_ = byte;
            break;
        case State::option:
            negotiate(byte);
            break;
        case State::request:
        case State::request_command:
            if (state == State::request && byte == IAC) state_ = State::request_command;
            else if (state == State::request_command && byte != IAC) answer();
            else {
                state_ = State::request;
                if (request_.size() < 8) request_.push_back(byte);
            }
        }
    }

    void negotiate(uint8_t option)
    {
        const bool known = option == BINARY || option == SUPPRESS_GO_AHEAD || option == COM_PORT;
        if (verb_ == WILL) command(known ? DO : DONT);
        else if (verb_ == DO) command(known ? WILL : WONT);
        else return;
        put(option);
    }

    // The answer is the setting in force, by which a client sees that it asked for too much. 0 only asks.
    void answer()
    {
        if (request_.size() < 3 || request_[0] != COM_PORT) return;
        const uint8_t what = request_[1];
        uint32_t value = 0;
        for (size_t index = 2; index < request_.size(); ++index) value = value << 8 | request_[index];
        if (what == BAUD) value = baud_ = value ? value : baud_;
        else if (what == DATA_SIZE) value = 8;
        else if (what == PARITY) value = NO_PARITY;
        else if (what == STOP_SIZE) value = stop_size_ = value && value <= ONE_AND_A_HALF ? value : stop_size_;
        else if (what == PURGE && value & 2) to_design_.clear();
        command(SB);
        put(COM_PORT);
        put(static_cast<uint8_t>(what + ANSWER));
        for (int shift = what == BAUD ? 24 : 0; shift >= 0; shift -= 8) put(static_cast<uint8_t>(value >> shift));
        command(SE);
    }

    void put(uint8_t byte) { server_.outgoing.append(byte == IAC ? 2 : 1, static_cast<char>(byte)); }
    void command(uint8_t code) { server_.outgoing += {static_cast<char>(IAC), static_cast<char>(code)}; }

    detail::Server server_;
    const double clock_hz_;
    uint32_t baud_, stop_size_ = 1;
    State state_ = State::data;
    uint8_t verb_ = 0, heard_ = 0;
    std::deque<uint8_t> request_, to_design_;
    bool sending_ = false, hearing_ = false, was_high_ = false;
    double sent_bits_ = 0, heard_bits_ = 0;
    unsigned frame_ = 0, samples_ = 0;
};

// A JTAG adapter. A debugger that quits leaves the simulation running, and the next may connect.
class Jtag {
public:
    bool tck = false, tms = true, tdi = false, trst_n = true, srst_n = true;

    // Each level of TCK lasts `clocks_per_level` cycles, so by default TCK has a quarter of the clock's rate.
    explicit Jtag(unsigned clocks_per_level = 2)
        : server_(detail::setting("HIL_JTAG_PORT", 9824, 65535)), clocks_per_level_(clocks_per_level)
    {
    }

    // Call once a clock cycle with the design's TDO pin, then copy the members above to its other pins.
    void tick(bool tdo)
    {
        if (held_ && --held_) return;
        if (next_ == commands_.size()) {
            if (!server_.due()) return;
            server_.flush();
            server_.accept_client();
            if (server_.outgoing.size() < server_.BUFFER_BYTES) commands_ = server_.receive(), next_ = 0;
        }
        while (next_ < commands_.size() && !held_) {
            obey(commands_[next_++], tdo);
            if (next_ == commands_.size()) server_.make_due();
        }
    }

    bool quiet() const { return next_ == commands_.size() && !held_ && server_.outgoing.empty(); }

private:
    friend class Idler;

    void obey(char command, bool tdo)
    {
        if (command >= '0' && command <= '7') {
            tck = command & 4, tms = command & 2, tdi = command & 1;
            held_ = clocks_per_level_;
        } else if (command >= 'r' && command <= 'u') {
            trst_n = !((command - 'r') & 2), srst_n = !((command - 'r') & 1);
            held_ = clocks_per_level_;
        } else if (command == 'R') {
            server_.outgoing += tdo ? '1' : '0';
        } else if (command == 'Q') {
            server_.flush();
            server_.hang_up();
            next_ = commands_.size();
        }
    }

    detail::Server server_;
    const unsigned clocks_per_level_;
    unsigned held_ = 0;
    std::string commands_;
    size_t next_ = 0;
};

// Optional: gives the host's CPU back while the design only waits for the host. Simulated time then runs
// slowly, `grace` cycles at a time, but does not stop.
class Idler {
public:
    Idler(Uart &uart, Jtag &jtag, unsigned grace = 500) : uart_(uart), jtag_(jtag), grace_(grace) {}

    // Call once a clock cycle. `waiting`: the core is halted or polls an empty UART, and all else is idle.
    void tick(bool waiting)
    {
        cycles_ = waiting && uart_.quiet() && jtag_.quiet() ? cycles_ + 1 : 0;
        if (cycles_ < grace_) return;
        cycles_ = 0;
        pollfd awaited[] = {uart_.server_.awaited(), jtag_.server_.awaited()};
        poll(awaited, 2, 20);
        uart_.server_.make_due();
        jtag_.server_.make_due();
    }

private:
    Uart &uart_;
    Jtag &jtag_;
    const unsigned grace_;
    unsigned cycles_ = 0;
};

}  // namespace hil

#endif
