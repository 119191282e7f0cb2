<?php

namespace Yoke\Tests;

/** Stands in for a Client in differential cases, and says in HTTP/2 what they say in HTTP/1.1. */
final class Http2Translator
{
    private array $unread = [];

    public function __construct(private Http2Client $h2)
    {
    }

    /** Takes one whole, well-formed request. */
    public function send(string $request): self
    {
        [$head, $body] = explode("\r\n\r\n", $request, 2);
        $lines = explode("\r\n", $head);
        [$method, $target] = explode(' ', array_shift($lines));
        $pseudo = [':method' => $method, ':scheme' => 'http', ':path' => preg_replace('~^http://[^/]*~', '', $target)];
        $block = '';
        foreach ($lines as $line) {
            [$name, $value] = explode(':', $line, 2);
            [$name, $value] = [strtolower($name), trim($value, " \t")];
            match ($name) {
                'host' => $pseudo[':authority'] = $value,
                'transfer-encoding' => $body = self::unchunk($body),
                default => $block .= Http2Client::encode([$name => $value]),
            };
        }
        $isWhole = !preg_match('/^(content-length|transfer-encoding):/mi', $head);
        $this->unread[] = $id = $this->h2->sendBlock(Http2Client::encode($pseudo) . $block, $isWhole);
        $isWhole || $this->h2->sendData($id, $body);
        return $this;
    }

    public function read(): Response
    {
        return $this->h2->read(array_shift($this->unread));
    }

    public function request(string $method, string $target = '/', array $headers = [], ?string $body = null): Response
    {
        return $this->send(Client::format($method, $target, $headers, $body))->read();
    }

    public function get(string $target = '/', array $headers = []): Response
    {
        return $this->request('GET', $target, $headers);
    }

    /** Says that no more requests will come, upon which the server closes. */
    public function halfClose(): self
    {
        $this->h2->client->send(Http2Client::frame(Http2Client::GOAWAY, 0, 0, pack('NN', 0, Http2Client::NO_ERROR)));
        return $this;
    }

    /** What came for any stream after its end. */
    public function readToClose(): string
    {
        $bodies = fn () => implode(array_column($this->h2->responses, 'body'));
        $length = strlen($bodies());
        $this->h2->readToClose();
        return substr($bodies(), $length);
    }

    private static function unchunk(string $chunks): string
    {
        for ($body = ''; $size = intval($chunks, 16); $chunks = substr($chunks, $start + $size + 2)) {
            $body .= substr($chunks, $start = strpos($chunks, "\r\n") + 2, $size);
        }
        return $body;
    }
}
