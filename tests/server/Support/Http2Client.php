<?php

namespace Yoke\Tests;

use PHPUnit\Framework\AssertionFailedError;

/** One HTTP/2 connection, at the level of frames. It sends whatever it is told to, and answers nothing by itself. */
final class Http2Client
{
    public const DATA = 0, HEADERS = 1, RST_STREAM = 3, SETTINGS = 4, PING = 6, GOAWAY = 7, WINDOW_UPDATE = 8, CONTINUATION = 9;
    public const END_STREAM = 1, ACK = 1, END_HEADERS = 4;
    public const NO_ERROR = 0, PROTOCOL_ERROR = 1, INTERNAL_ERROR = 2, REFUSED_STREAM = 7, CANCEL = 8, ENHANCE_YOUR_CALM = 11;
    public const PREFACE = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

    /** @var Response[] What has come so far, by stream. */
    public array $responses = [];
    /** The error codes of RST_STREAM, by stream. */
    public array $resets = [];
    /** [last stream, error code] for each GOAWAY. */
    public array $goaways = [];
    public array $pings = [];
    public bool $isClosed = false;

    private static \FFI $hpack;
    private \FFI\CData $inflater;
    private array $interim = [];
    private array $ended = [];
    private string $block = '';
    /** The server's first window for a stream, and by stream (0 is the connection), what it added less what we used. */
    private int $firstWindow = 65535;
    private array $credit = [];
    private bool $owesAcknowledgement = false;
    private int $nextId = 1;

    /** @param int $window for each stream; the connection's is wide open unless `connectionWindow` is off */
    public function __construct(public readonly Client $client, int $window = 1 << 30, bool $connectionWindow = true)
    {
        self::$hpack ??= \FFI::cdef('
            typedef struct { char *name; char *value; size_t name_length; size_t value_length; uint8_t flags; } pair;
            int nghttp2_hd_inflate_new(void **inflater);
            ssize_t nghttp2_hd_inflate_hd2(void *, pair *, int *flags, const char *in, size_t length, int is_last);
            int nghttp2_hd_inflate_end_headers(void *);
        ', 'libnghttp2.so.14');
        $this->inflater = self::$hpack->new('void *[1]');
        self::$hpack->nghttp2_hd_inflate_new($this->inflater);
        $client->send(self::PREFACE . self::frame(self::SETTINGS, 0, 0, pack('nN', 4, $window)));
        $connectionWindow && $this->allow(0, 1 << 30);
    }

    public static function frame(int $type, int $flags, int $id, string $payload = ''): string
    {
        return pack('NCN', strlen($payload) << 8 | $type, $flags, $id) . $payload;
    }

    /** Fields are name => value (null leaves it out) or name => list. */
    public static function encode(array $fields): string
    {
        $block = '';
        foreach ($fields as $name => $values) {
            foreach ((array) $values as $value) {
                $block .= "\0" . self::literal($name) . self::literal($value);
            }
        }
        return $block;
    }

    public static function head(string $target = '/', array $fields = []): string
    {
        return self::encode(array_replace([':method' => 'GET', ':scheme' => 'http', ':authority' => 'localhost', ':path' => $target], $fields));
    }

    /** Sends a request's head, and returns its stream. */
    public function begin(string $target = '/', array $fields = [], bool $isWhole = true): int
    {
        return $this->sendBlock(self::head($target, $fields), $isWhole);
    }

    public function sendBlock(string $block, bool $isLast = true, ?int $id = null): int
    {
        $id ??= ($this->nextId += 2) - 2;
        $pieces = str_split($block, 16384);
        $this->client->send(implode(array_map(fn ($piece, $index) => self::frame(
            $index === 0 ? self::HEADERS : self::CONTINUATION,
            ($index === 0 && $isLast ? self::END_STREAM : 0) | ($index === count($pieces) - 1 ? self::END_HEADERS : 0),
            $id,
            $piece,
        ), $pieces, array_keys($pieces))));
        return $id;
    }

    public function sendData(int $id, string $bytes, bool $isLast = true): int
    {
        $this->addCredit($id, -strlen($bytes));
        $this->addCredit(0, -strlen($bytes));
        $frames = array_map(fn ($piece) => self::frame(self::DATA, 0, $id, $piece), str_split($bytes, 16384));
        $this->client->send(implode($frames) . ($isLast ? self::frame(self::DATA, self::END_STREAM, $id) : ''));
        return $id;
    }

    /** Sends a whole body within the server's windows. It gives up if the stream is reset. */
    public function upload(int $id, string $bytes): int
    {
        $room = fn () => min($this->firstWindow + ($this->credit[$id] ?? 0), 65535 + ($this->credit[0] ?? 0));
        for ($sent = 0; $sent < strlen($bytes); $sent += strlen($piece)) {
            $this->until(fn () => $room() > 0 || isset($this->resets[$id]), "room on stream $id");
            if (isset($this->resets[$id])) {
                return $id;
            }
            // The server's wider window holds only from this frame on. Sent any earlier, it could split a test's head.
            if ($this->owesAcknowledgement) {
                $this->client->send(self::frame(self::SETTINGS, self::ACK, 0));
                $this->owesAcknowledgement = false;
            }
            $this->sendData($id, $piece = substr($bytes, $sent, min($room(), 1 << 18)), false);
        }
        return $this->sendData($id, '');
    }

    public function allow(int $id, int $bytes): void
    {
        $this->client->send(self::frame(self::WINDOW_UPDATE, 0, $id, pack('N', $bytes)));
    }

    public function cancel(int $id): void
    {
        $this->client->send(self::frame(self::RST_STREAM, 0, $id, pack('N', self::CANCEL)));
    }

    public function get(string $target = '/', array $fields = []): Response
    {
        return $this->read($this->begin($target, $fields));
    }

    public function read(int $id): Response
    {
        $this->until(fn () => isset($this->ended[$id], $this->responses[$id]) || isset($this->resets[$id]), "the end of stream $id");
        return isset($this->ended[$id]) ? $this->responses[$id] : throw new AssertionFailedError("Stream $id was reset with {$this->resets[$id]}");
    }

    /** Waits for RST_STREAM and returns its code. */
    public function readReset(int $id): int
    {
        $this->until(fn () => isset($this->resets[$id]), "a reset of stream $id");
        return $this->resets[$id];
    }

    public function readInterim(int $id): Response
    {
        $this->until(fn () => !empty($this->interim[$id]), "a 1xx on stream $id");
        return array_shift($this->interim[$id]);
    }

    /** Waits until so many bytes of the body have come, and returns all that has. */
    public function readBody(int $id, int $length): string
    {
        $this->until(fn () => isset($this->responses[$id]) && strlen($this->responses[$id]->body) >= $length, "$length bytes on stream $id");
        return $this->responses[$id]->body;
    }

    /** Returns the last GOAWAY's code, if there was one. */
    public function readToClose(): ?int
    {
        $this->until(fn () => $this->isClosed, 'the close');
        return $this->goaways ? end($this->goaways)[1] : null;
    }

    /** Returns once the server has dealt with all that was sent. */
    public function sync(): void
    {
        $this->client->send(self::frame(self::PING, 0, 0, $payload = random_bytes(8)));
        $this->until(fn () => in_array($payload, $this->pings, true), 'the answer to a PING');
    }

    public function until(callable $condition, string $what): void
    {
        while (!$condition()) {
            if ($this->isClosed) {
                throw new ConnectionClosed("The connection closed before $what; GOAWAY: " . json_encode($this->goaways));
            }
            try {
                ['start' => $start, 'flags' => $flags, 'id' => $id] = unpack('Nstart/Cflags/Nid', $this->client->take(9));
                $this->note($start & 255, $flags, $id, $this->client->take($start >> 8));
            } catch (ConnectionClosed) {
                $this->isClosed = true;
            }
        }
    }

    private function note(int $type, int $flags, int $id, string $payload): void
    {
        match ($type) {
            self::DATA => $this->responses[$id]->body .= $payload,
            self::HEADERS, self::CONTINUATION => $this->noteBlock($id, $payload, $flags & self::END_HEADERS),
            self::RST_STREAM => $this->resets[$id] ??= unpack('N', $payload)[1],
            self::SETTINGS => $this->noteSettings($payload),
            self::WINDOW_UPDATE => $this->addCredit($id, unpack('N', $payload)[1]),
            self::PING => $this->pings[] = $payload,
            self::GOAWAY => $this->goaways[] = array_values(unpack('N2', $payload)),
            default => null,
        };
        if ($type <= self::HEADERS && $flags & self::END_STREAM) {
            $this->ended[$id] = true;
        }
    }

    private function addCredit(int $id, int $bytes): void
    {
        $this->credit[$id] = ($this->credit[$id] ?? 0) + $bytes;
    }

    private function noteSettings(string $payload): void
    {
        foreach (str_split($payload, 6) as $setting) {
            if (str_starts_with($setting, "\0\4")) {
                $this->firstWindow = unpack('N', $setting, 2)[1];
                $this->owesAcknowledgement = true;
            }
        }
    }

    private function noteBlock(int $id, string $piece, bool $isLast): void
    {
        $this->block .= $piece;
        if (!$isLast) {
            return;
        }
        [$pair, $flags, $lines] = [self::$hpack->new('pair[1]'), self::$hpack->new('int[1]'), []];
        while ($this->block !== '') {
            $used = self::$hpack->nghttp2_hd_inflate_hd2($this->inflater[0], $pair, $flags, $this->block, strlen($this->block), 1);
            $this->block = $used > 0 ? substr($this->block, $used) : throw new AssertionFailedError('Malformed HPACK');
            $lines[] = \FFI::string($pair[0]->name, $pair[0]->name_length) . ': ' . \FFI::string($pair[0]->value, $pair[0]->value_length);
        }
        self::$hpack->nghttp2_hd_inflate_end_headers($this->inflater[0]);
        $response = new Response(preg_replace('/^:status:/', 'HTTP/1.1', implode("\r\n", $lines)));
        if ($response->status < 200) {
            $this->interim[$id][] = $response;
        } else {
            $response->interim = $this->interim[$id] ?? [];
            $this->responses[$id] = $response;
        }
    }

    private static function literal(string $text): string
    {
        $length = strlen($text);
        for ($prefix = chr(min($length, 127)), $rest = $length - 127; $rest >= 0; $rest = $rest > 127 ? $rest >> 7 : -1) {
            $prefix .= chr($rest & 127 | ($rest > 127 ? 128 : 0));
        }
        return $prefix . $text;
    }
}
