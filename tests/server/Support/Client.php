<?php

namespace Yoke\Tests;

use PHPUnit\Framework\AssertionFailedError;

/** One HTTP/1 connection, at the level of bytes. A read fails the test on bad framing, an early close or silence. */
final class Client
{
    /** @var resource */
    public $socket;
    private string $buffer = '';
    /** The methods of requests from sendRequest() that have no answer yet. */
    private array $methods = [];
    /** The response being read, and how its body ends: 'chunked', 'close' or the number of bytes left. */
    private ?Response $response = null;
    private int|string $framing = 0;

    /** @param string $address '127.0.0.1:80', '[::1]:80' or 'unix:/path' */
    public function __construct(string $address, array $contextOptions = [])
    {
        $url = preg_replace('~^(unix:)?/+~', 'unix:///', $address);
        $context = stream_context_create(array_replace_recursive(['socket' => ['tcp_nodelay' => true]], $contextOptions));
        $this->socket = @stream_socket_client($url, $code, $error, Wait::limit(), STREAM_CLIENT_CONNECT, $context)
            ?: throw new AssertionFailedError("Cannot connect to $address: $error");
        stream_set_read_buffer($this->socket, 0);
        $this->setTimeout(Wait::limit());
    }

    public static function canConnect(string $address): bool
    {
        try {
            (new self($address))->close();
            return true;
        } catch (AssertionFailedError) {
            return false;
        }
    }

    /** The bytes of a request. Headers are name => value (null leaves a default out), name => list, or whole lines. */
    public static function format(string $method, string $target, array $headers = [], ?string $body = null): string
    {
        $lines = [];
        $named = [];
        foreach ($headers as $name => $values) {
            $named[strtolower(is_int($name) ? explode(':', $values)[0] : $name)] = true;
            foreach ((array) $values as $value) {
                $lines[] = is_int($name) ? $value : "$name: $value";
            }
        }
        if (!isset($named['host'])) {
            array_unshift($lines, 'Host: localhost');
        }
        if ($body !== null && !isset($named['content-length']) && !isset($named['transfer-encoding'])) {
            $lines[] = 'Content-Length: ' . strlen($body);
        }
        return implode("\r\n", ["$method $target HTTP/1.1", ...$lines, '', $body]);
    }

    /** A whole chunked body. */
    public static function chunked(string ...$pieces): string
    {
        return implode(array_map(fn ($piece) => sprintf("%x\r\n%s\r\n", strlen($piece), $piece), [...$pieces, '']));
    }

    public static function quote(string $bytes): string
    {
        return '"' . addcslashes(substr($bytes, 0, 500), "\0..\37\177..\377") . (strlen($bytes) > 500 ? '"...' : '"');
    }

    public function setTimeout(float $seconds): self
    {
        stream_set_timeout($this->socket, (int) $seconds, (int) (fmod($seconds, 1) * 1e6));
        return $this;
    }

    /** Gives up quietly if the server has closed, since its answer may still be there to read. */
    public function send(string $bytes): self
    {
        for ($sent = 0; $sent < strlen($bytes); $sent += $count) {
            $count = @fwrite($this->socket, substr($bytes, $sent, 1 << 18));
            if (!$count) {
                $this->failIfTimedOut('the server to read');
                break;
            }
        }
        return $this;
    }

    public function sendRequest(string $method, string $target = '/', array $headers = [], ?string $body = null): self
    {
        $this->methods[] = $method;
        return $this->send(self::format($method, $target, $headers, $body));
    }

    public function request(string $method, string $target = '/', array $headers = [], ?string $body = null): Response
    {
        return $this->sendRequest($method, $target, $headers, $body)->read();
    }

    public function get(string $target = '/', array $headers = []): Response
    {
        return $this->request('GET', $target, $headers);
    }

    /** The next final response, or the rest of one begun with readHead(). Say `head` for a HEAD sent as raw bytes. */
    public function read(bool $head = false): Response
    {
        $interim = [];
        while ($this->response === null) {
            $response = $this->readHead($head);
            if ($response->status < 200) {
                $interim[] = $response;
            }
        }
        $response = $this->response;
        array_push($response->interim, ...$interim);
        while ($this->readPiece() !== null) {
        }
        return $response;
    }

    /** The next status line and headers, even of a 1xx. The body grows as it is read. */
    public function readHead(bool $head = false): Response
    {
        $response = new Response($this->takeUntil("\r\n\r\n", 'a response'));
        if ($response->status < 200) {
            return $response;
        }
        $length = $response->header('Content-Length');
        $coding = $response->header('Transfer-Encoding');
        if ($length !== null && (!ctype_digit($length) || $coding !== null)) {
            throw new AssertionFailedError('Ambiguous framing: ' . self::quote($response->head));
        }
        $this->framing = match (true) {
            array_shift($this->methods) === 'HEAD', $head, in_array($response->status, [204, 304], true) => 0,
            $coding === 'chunked' => 'chunked',
            $length !== null => (int) $length,
            default => 'close',
        };
        return $this->response = $response;
    }

    /** The next chunk of the body (without chunking, what has arrived), or null at its end. */
    public function readPiece(): ?string
    {
        while ($this->response === null) {
            $this->readHead();
        }
        $piece = match ($this->framing) {
            0 => null,
            'chunked' => $this->takeChunk(),
            'close' => $this->buffer !== '' || $this->fill('the body') ? $this->take(strlen($this->buffer)) : null,
            default => $this->takeCounted(),
        };
        if ($piece === null) {
            return $this->response = null;
        }
        $this->response->body .= $piece;
        return $piece;
    }

    /** Reads more of the body until the text has come, and returns what this call read. */
    public function readUntil(string $text): string
    {
        for ($read = ''; !str_contains($read, $text);) {
            $read .= $this->readPiece()
                ?? throw new AssertionFailedError("The body ended without '$text': " . self::quote($read));
        }
        return $read;
    }

    /** Waits for the server to close or reset the connection, and returns the raw bytes not yet read. */
    public function readToClose(): string
    {
        while ($this->fill('the server to close the connection')) {
        }
        return $this->take(strlen($this->buffer));
    }

    /** Whether bytes, or the end of the connection, can be read at this moment. */
    public function isReadable(): bool
    {
        stream_set_blocking($this->socket, false);
        $this->buffer .= @fread($this->socket, 1 << 16);
        stream_set_blocking($this->socket, true);
        return $this->buffer !== '' || stream_get_meta_data($this->socket)['eof'];
    }

    public function halfClose(): self
    {
        stream_socket_shutdown($this->socket, STREAM_SHUT_WR);
        return $this;
    }

    /** Closes with a TCP reset. */
    public function reset(): void
    {
        socket_set_option(socket_import_stream($this->socket), SOL_SOCKET, SO_LINGER, ['l_onoff' => 1, 'l_linger' => 0]);
        $this->close();
    }

    public function close(): void
    {
        if (is_resource($this->socket)) {
            fclose($this->socket);
        }
    }

    private function takeChunk(): ?string
    {
        $size = $this->takeUntil("\r\n", 'a chunk');
        if (!ctype_xdigit($size)) {
            throw new AssertionFailedError('Malformed chunk size: ' . self::quote($size));
        }
        $chunk = $this->take(hexdec($size));
        if ($this->take(2) !== "\r\n") {
            throw new AssertionFailedError('A chunk is longer than its size: ' . self::quote($chunk));
        }
        return $chunk === '' ? null : $chunk;
    }

    private function takeCounted(): string
    {
        if ($this->buffer === '') {
            $this->fillOrFail("$this->framing more bytes of the body");
        }
        $piece = $this->take(min($this->framing, strlen($this->buffer)));
        $this->framing -= strlen($piece);
        return $piece;
    }

    private function takeUntil(string $delimiter, string $what): string
    {
        while (($end = strpos($this->buffer, $delimiter)) === false) {
            $this->fillOrFail($what);
        }
        return substr($this->take($end + strlen($delimiter)), 0, $end);
    }

    /** The next bytes as they are. */
    public function take(int $length): string
    {
        while (strlen($this->buffer) < $length) {
            $this->fillOrFail('the rest of a chunk');
        }
        $bytes = substr($this->buffer, 0, $length);
        $this->buffer = substr($this->buffer, $length);
        return $bytes;
    }

    private function fillOrFail(string $what): void
    {
        if (!$this->fill($what)) {
            throw new ConnectionClosed("The connection closed before $what; unread: " . self::quote($this->buffer));
        }
    }

    private function fill(string $what): bool
    {
        $bytes = (string) @fread($this->socket, 1 << 16);
        if ($bytes === '') {
            $this->failIfTimedOut($what);
        }
        $this->buffer .= $bytes;
        return $bytes !== '';
    }

    private function failIfTimedOut(string $what): void
    {
        if (stream_get_meta_data($this->socket)['timed_out']) {
            throw new AssertionFailedError("Timed out waiting for $what; unread: " . self::quote($this->buffer));
        }
    }
}
