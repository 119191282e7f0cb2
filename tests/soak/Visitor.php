<?php

namespace Yoke\Tests\Soak;

use PHPUnit\Framework\AssertionFailedError;
use Yoke\Tests\Client;
use Yoke\Tests\ConnectionClosed;
use Yoke\Tests\Http2Client;
use Yoke\Tests\Response;

/** A client, in a process of its own. It sends a few requests together, reads their answers, and prints each verdict. */
final class Visitor
{
    private const MAX_BATCH = 8;

    /** @var Client[] idle HTTP/1 connections */
    private array $idle = [];
    private ?Http2Client $http2 = null;
    private int $count = 0;
    private float $begun;
    /** The lists of visits that this batch's session has shown. */
    private array $visits;

    /** @param array $deck how often each kind of request comes up in one pass */
    public function __construct(
        private string $name,
        private string $address,
        private ?string $certificate,
        private string $fileServer,
        private array $deck,
    ) {
    }

    /** Makes a whole pass even if that takes longer, when `isThorough`. */
    public function run(float $until, float $duty, bool $isThorough): void
    {
        for ($cards = []; Pace::now() < $until || ($isThorough && ($cards || $this->count === 0));) {
            if (!$cards) {
                $isThorough = $isThorough && $this->count === 0;
                $cards = array_merge(...array_map(fn ($kind, $times) => array_fill(0, $times, $kind), array_keys($this->deck), $this->deck));
                shuffle($cards);
            }
            Pace::waitForBurst($duty);
            $this->runBatch(array_splice($cards, 0, mt_rand(1, self::MAX_BATCH)));
        }
    }

    private function runBatch(array $kinds): void
    {
        $session = "$this->name-$this->count";
        $batch = array_map(fn ($kind) => new Exchange("$this->name-" . ++$this->count, $kind, $session, $this->fileServer), $kinds);
        // An endless stream can hold a worker that the others need, so it is the first to be read and left.
        usort($batch, fn ($a, $b) => ($b->kind === 'endless') <=> ($a->kind === 'endless'));
        [$this->begun, $this->visits] = [Pace::now(), []];
        $send = mt_rand(0, 1) ? $this->sendByHttp1(...) : $this->sendByHttp2(...);
        $exchange = $batch[0];
        try {
            $readers = [];
            foreach ($batch as $exchange) {
                $readers[] = $send($exchange);
            }
            foreach ($batch as $index => $exchange) {
                $this->report($exchange, $readers[$index]());
            }
        } catch (AssertionFailedError | ConnectionClosed $error) {
            $this->report($exchange, "wrong: {$error->getMessage()}");
            exit(1);
        }
        // Its window is never renewed, and it keeps all that it has read.
        if ($this->http2 && (count($this->http2->responses) > 60 || mt_rand(0, 9) === 0)) {
            $this->http2->client->close();
            $this->http2 = null;
        }
    }

    private function connect(string $protocol): Client
    {
        $ssl = ['cafile' => $this->certificate, 'peer_name' => 'localhost', 'alpn_protocols' => $protocol];
        return new Client(($this->certificate ? 'tls://' : '') . $this->address, ['ssl' => $ssl]);
    }

    /** Returns a function that waits for the verdict. */
    private function sendByHttp1(Exchange $exchange): callable
    {
        $client = array_shift($this->idle) ?? $this->connect('http/1.1');
        [$headers, $body] = [$exchange->headers, $exchange->body];
        if ($body !== null && mt_rand(0, 2) === 0) {
            $headers['transfer-encoding'] = 'chunked';
            $body = Client::chunked(...str_split($body, mt_rand(1000, 100_000)));
        }
        $headers['connection'] = mt_rand(0, 5) === 0 ? 'close' : null;
        $bytes = Client::format($body === null ? 'GET' : 'POST', $exchange->target, $headers, $body);
        $client->send($exchange->departure === 'sending' ? substr($bytes, 0, mt_rand(1, strlen($bytes) - 1)) : $bytes);
        $leave = $this->certificate || mt_rand(0, 1) ? $client->close(...) : $client->reset(...);

        return function () use ($exchange, $client, $leave) {
            $response = null;
            try {
                if ($exchange->departure === null || $exchange->departure === 'reading') {
                    $response = $client->readHead();
                }
                if ($exchange->departure !== null) {
                    $leave();
                    return 'left';
                }
                $client->read();
            } catch (ConnectionClosed) {
                return $exchange->departure ? 'left' : $exchange->judgeCut($response);
            }
            if ($response->header('Connection') !== 'close') {
                $this->idle[] = $client;
            }
            return $this->judge($exchange, $response);
        };
    }

    private function sendByHttp2(Exchange $exchange): callable
    {
        $http2 = $this->http2 ??= new Http2Client($this->connect('h2'));
        $body = $exchange->body;
        $id = $http2->begin($exchange->target, [':method' => $body === null ? 'GET' : 'POST'] + $exchange->headers, $body === null);
        if ($body !== null) {
            $exchange->departure === 'sending' ? $http2->sync() : $http2->upload($id, $body);
        }

        return function () use ($exchange, $http2, $id) {
            if ($exchange->departure === 'reading') {
                $http2->until(fn () => isset($http2->responses[$id]) || isset($http2->resets[$id]), 'a head');
            }
            if ($exchange->departure !== null) {
                $http2->cancel($id);
                return 'left';
            }
            try {
                return $this->judge($exchange, $http2->read($id));
            } catch (AssertionFailedError $error) {
                return isset($http2->resets[$id]) ? $exchange->judgeCut($http2->responses[$id] ?? null) : throw $error;
            }
        };
    }

    private function judge(Exchange $exchange, Response $response): string
    {
        $verdict = $exchange->judge($response);
        if ($verdict !== 'right' || $exchange->kind !== 'session') {
            return $verdict;
        }
        $visits = "{$response->header('X-Visits')} ";
        $isRight = str_ends_with(" $visits", " $exchange->id ") && preg_match("/^($this->name-\d+ )+$/", $visits);
        foreach ($this->visits as $other) {
            $isRight = $isRight && (str_starts_with($visits, $other) || str_starts_with($other, $visits));
        }
        $this->visits[] = $visits;
        return $isRight ? 'right' : 'wrong: the session had ' . implode('and ', $this->visits);
    }

    private function report(Exchange $exchange, string $verdict): void
    {
        echo json_encode([$exchange->id, $exchange->kind, $verdict, $this->begun, Pace::now()], JSON_INVALID_UTF8_SUBSTITUTE), "\n";
    }
}
