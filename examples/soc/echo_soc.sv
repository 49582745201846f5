// The pins of a SoC, with no core behind them: a UART that sends back what it hears, and a JTAG TAP.
module echo_soc #(
    parameter int CLOCKS_PER_BIT = 24,
    parameter logic [31:0] IDCODE = 32'h1234_5679
) (
    input  logic clk,
    input  logic rst_n,
    input  logic uart_rx,
    output logic uart_tx,
    input  logic tck,
    input  logic tms,
    input  logic tdi,
    input  logic trst_n,
    output logic tdo
);
  // This receiver wants the line idle for half a bit after the stop bit, so the host must send two.
  int rx_clock, tx_clock;
  logic [7:0] heard;
  logic [9:0] sending;

  assign uart_tx = sending[0];

  always_ff @(posedge clk or negedge rst_n)
    if (!rst_n) begin
      rx_clock <= 0;
      tx_clock <= 0;
      sending  <= '1;
    end else begin
      tx_clock <= (tx_clock + 1) % CLOCKS_PER_BIT;
      if (tx_clock == CLOCKS_PER_BIT - 1) sending <= {1'b1, sending[9:1]};
      if (rx_clock != 0 || !uart_rx) rx_clock <= rx_clock + 1;
      if (rx_clock % CLOCKS_PER_BIT == CLOCKS_PER_BIT / 2 && rx_clock < 9 * CLOCKS_PER_BIT)
        heard <= {uart_rx, heard[7:1]};
      if (rx_clock == CLOCKS_PER_BIT * 21 / 2) begin
        rx_clock <= 0;
        tx_clock <= 0;
        sending  <= {1'b1, heard, 1'b0};
      end
    end

  // A scan of the instruction register takes the same steps as one of the data register.
  typedef enum {RESET, IDLE, SELECT, CAPTURE, SHIFT, EXIT1, PAUSE, EXIT2, UPDATE} state_e;
  state_e state;
  logic scans_instruction;
  logic [4:0] instruction;
  logic [31:0] scanned;

  always_ff @(posedge tck or negedge trst_n)
    if (!trst_n) begin
      state <= RESET;
    end else begin
      case (state)
        RESET: state <= tms ? RESET : IDLE;
        IDLE, UPDATE: state <= tms ? SELECT : IDLE;
        SELECT: state <= !tms ? CAPTURE : scans_instruction ? RESET : SELECT;
        CAPTURE, SHIFT: state <= tms ? EXIT1 : SHIFT;
        EXIT1: state <= tms ? UPDATE : PAUSE;
        PAUSE: state <= tms ? EXIT2 : PAUSE;
        default: state <= tms ? UPDATE : SHIFT;
      endcase
    end

  // Instruction 1 is IDCODE, and every other is BYPASS.
  always_ff @(posedge tck) begin
    if (state == RESET) instruction <= 1;
    if (state == UPDATE && scans_instruction) instruction <= scanned[4:0];
    if (state == IDLE || state == UPDATE) scans_instruction <= 0;
    if (state == SELECT && tms) scans_instruction <= 1;
    if (state == CAPTURE) scanned <= scans_instruction ? 1 : instruction == 1 ? IDCODE : 0;
    if (state == SHIFT) begin
      if (scans_instruction) scanned[4:0] <= {tdi, scanned[4:1]};
      else if (instruction == 1) scanned <= {tdi, scanned[31:1]};
      else scanned[0] <= tdi;
    end
  end

  always_ff @(negedge tck) tdo <= scanned[0];
endmodule
