<?php

namespace Yoke\Tests;

use Random\Engine\Mt19937;
use Random\Randomizer;

/**
 * Overlapping requests on one worker each set a random choice of state, park, and end in a random way. Each must see
 * only its own values or the bootstrap's. YOKE_TEST_SEED and YOKE_TEST_REQUESTS vary the run, which stops at the first
 * wrong value. scripts/mutate-state shows that it needs every kind of state.
 */
final class IsolationTest extends ServerTestCase
{
    private const AT_ONCE = 24;
    private const PARKS = ['handler', 'fiber', 'generator', 'constructor', 'usort', 'unserialize'];
    /** With their weights. */
    private const ENDINGS = ['return' => 24, 'exit' => 8, 'exception' => 8, 'fatal' => 4, 'timeout' => 1, 'client gone' => 3];

    private Server $server;
    private Randomizer $random;

    public function testEachRequestSeesOnlyItsOwnStateOrTheBaseline(): void
    {
        $this->random = new Randomizer(new Mt19937((int) (getenv('YOKE_TEST_SEED') ?: 1)));
        $total = (int) (getenv('YOKE_TEST_REQUESTS') ?: 2000);
        $this->server = $this->server(
            file_get_contents(__DIR__ . '/fixtures/isolation/worker.php'),
            ini: ['output_buffering' => 4096, 'url_rewriter.tags' => '"a=href"', 'session.gc_probability' => 0],
            files: ['probes.php' => file_get_contents(__DIR__ . '/fixtures/isolation/probes.php')],
        );
        $this->server->expectLog('Cannot redeclare')->expectLog('~execution.time~');
        $probes = $this->server->get()->json()['probes'];

        $pending = $slow = [];
        for ($id = 1; $id <= $total; $id++) {
            $plan = $this->plan($probes);
            if ($plan['end'] === 'timeout') {
                $slow[] = [$id, $plan, $this->send($id, $plan)];
            } else {
                $pending[] = [$id, $plan, $this->send($id, $plan)];
            }
            if (count($pending) === self::AT_ONCE) {
                $this->judge(...array_shift($pending));
            }
            if (count($slow) > 200) {
                $this->judge(...array_shift($slow));
            }
        }
        array_map(fn ($visit) => $this->judge(...$visit), [...$pending, ...$slow]);

        $this->waitUntil(fn () => $this->server->get()->json()['ended'] === $total, 'all to end, on the first worker');
        $this->assertSame([], $this->server->notes());
        $this->assertGreaterThan(4, $this->server->get()->json()['most at once']);
        $this->assertSame([], glob("{$this->server->dir}/tmp/*"), 'uploads left behind');
    }

    private function plan(array $probes): array
    {
        $share = $this->pick([0, 10, 50, 100]);
        $endings = array_merge(...array_map(fn ($name, $weight) => array_fill(0, $weight, $name), array_keys(self::ENDINGS), self::ENDINGS));
        return [
            'set' => array_values(array_filter($probes, fn () => $this->random->getInt(0, 99) < $share)),
            'parks' => array_map(fn () => $this->pick(self::PARKS), array_fill(0, $this->random->getInt(0, 3), null)),
            'body' => $this->pick([null, null, 'form', 'upload']),
            'end' => $this->pick($endings),
        ];
    }

    private function pick(array $choices): mixed
    {
        return $choices[$this->random->getInt(0, count($choices) - 1)];
    }

    private function send(int $id, array $plan): Client
    {
        $part = "--b\r\nContent-Disposition: form-data; name=";
        [$type, $body] = match ($plan['body']) {
            null => [null, null],
            'form' => ['application/x-www-form-urlencoded', "posted=$id"],
            'upload' => ['multipart/form-data; boundary=b', "{$part}posted\r\n\r\n$id\r\n{$part}file; filename=f\r\n\r\n$id\r\n--b--\r\n"],
        };
        return $this->server->connect()->sendRequest(
            $body === null ? 'GET' : 'POST',
            '/?' . http_build_query(['id' => $id, 'plan' => serialize($plan)]),
            ['X-Id' => $id, 'Cookie' => "id=$id", 'Content-Type' => $type],
            $body,
        );
    }

    private function judge(int $id, array $plan, Client $client): void
    {
        $response = $plan['end'] === 'client gone' ? $client->readHead() : $client->read();
        $client->close();
        $this->assertSame([], array_slice($this->server->notes(), 0, 5));

        $about = "request $id: " . json_encode($plan);
        $has = fn (string $probe) => in_array($probe, $plan['set'], true);
        $status = ['fatal' => 500, 'timeout' => 504][$plan['end']] ?? ($has('status') ? 202 : 200);
        $this->assertSame($status, $response->status, $about);
        if ($status < 500) {
            $this->assertSame($has('header') ? "$id" : null, $response->header('X-Owner'), $about);
        }
        if ($plan['end'] === 'client gone') {
            return;
        }
        if ($has('session')) {
            $file = $has('save handler') ? "by_{$id}_s$id" : "sess_s$id";
            $this->assertSame("owner|i:$id;", $this->server->folder->read("sessions/$file"), $about);
        }
        if ($status < 500) {
            $body = "<a href=\"/$id" . ($has('link rewriter') ? "?owner=$id" : '') . '">;'
                . ($plan['end'] === 'exception' ? 'caught by ' . ($has('exception handler') ? $id : 0) . ';' : '')
                . "end of $id";
            $this->assertSame($has('buffer') ? strtoupper($body) : $body, $response->body, $about);
        }
    }
}
