<?php

namespace Yoke\Tests;

/**
 * Recycles, reloads and kills under steady load, with every response checked. YOKE_TEST_CHAOS=full runs 1,000 recycles,
 * 100 reloads and 1,000 kills in place of a tenth of each; YOKE_TEST_SEED chooses other random runs.
 */
final class ChaosTest extends ServerTestCase
{
    private const WORKERS = 4;
    private const CONNECTIONS = 16;
    private const SLOT_BYTES = 256 * 1024;
    private const HANDLER = '
        file_put_contents("runs", "$_GET[n] " . getmypid() . "\n", FILE_APPEND);
        match ($_GET["do"]) {
            "park" => oxphp_usleep(1000),
            "block" => usleep(300),
            "exit" => OxPHP\Server\Worker::current()->scheduleExit(),
            "nothing" => null,
        };
        header("X-Version: $version");
        header("X-Pid: " . getmypid());
        echo $_GET["n"], ":", strrev(file_get_contents("php://input"));';

    private Server $server;
    /** @var Client[] kept alive for the whole test, so a dropped connection fails it */
    private array $clients = [];
    /** For each client, the number and the right answer of the request that it waits for. */
    private array $pending = [];
    private int $sent = 0;
    /** The status of each request that failed, by its number. */
    private array $failed = [];

    public function testRecyclesLoseNoRequest(): void
    {
        $this->start();
        $recycles = $this->scaled(1000);
        while ($this->server->metric('oxphp_worker_recycles_total') < $recycles) {
            $this->turn(['nothing', 'nothing', 'block', 'park', 'exit']);
        }
        $this->finish();
        $this->assertSame([], $this->failed);
    }

    public function testReloadsLoseNoRequest(): void
    {
        $this->start();
        for ($version = 1; $version <= $this->scaled(100); $version++) {
            $this->server->folder->write('version.php', "<?php return $version;");
            $this->server->signal(SIGHUP);
            $this->turnUntil(fn ($response) => $response->header('X-Version') === "$version", ['nothing', 'block', 'park']);
        }
        $this->finish();
        $this->assertSame([], $this->failed);
        $this->waitUntil(fn () => count($this->server->enginePids()) === 1);
    }

    public function testKillsLoseOnlyTheRequestsInTheKilledWorker(): void
    {
        $this->start();
        $this->server->allowLog('~^(Worker died|PHP engine died|Dead workers detected)~');
        $killed = [];
        // With threads a kill takes the whole engine, and costs as much as a reload.
        $kills = $this->scaled($this->enginePhp()->zts ? 100 : 1000);
        while (count($killed) < $kills) {
            $isVictim = fn ($response) => $response->status === 200
                && !isset($killed[$response->header('X-Pid')])
                && mt_rand(0, 15) === 0;
            $pid = (int) $this->turnUntil($isVictim, ['nothing', 'block'])->header('X-Pid');
            usleep(mt_rand(0, 500));
            $this->assertTrue($pid > 1 && posix_kill($pid, SIGKILL));
            $killed[$pid] = true;
        }
        $this->waitUntil(fn () => !array_filter(array_keys($killed), Proc::isAlive(...)));
        $runs = $this->finish();

        $this->assertNotEmpty($this->failed);
        $this->assertSame([], array_diff($this->failed, [500, 502]));
        $heldAtOnce = $this->enginePhp()->zts ? self::WORKERS : 1;
        $this->assertLessThanOrEqual($kills * $heldAtOnce, count($this->failed));
        $losses = array_count_values(array_intersect_key($runs, $this->failed));
        $this->assertSame([], array_diff_key($losses, $killed));
        $this->assertLessThanOrEqual($heldAtOnce, max([0, ...$losses]));

        // yoke is undumpable, so only root may look into it.
        if (Proc::descriptors($this->server->pid) !== null) {
            $this->waitUntil(fn () => $this->server->get('/?n=0&do=nothing') && $this->bytesHeldBySlots() > 0);
            $this->waitUntil(fn () => $this->bytesHeldBySlots() === 0);
        }
    }

    /**
     * The pages of a free slot go back to the system and then read as zeros, so a lost slot shows for ever. With these
     * limits, the queue, the seats and the control blocks fit in the space of one slot, ahead of the first.
     */
    private function bytesHeldBySlots(): int
    {
        $number = array_key_first(preg_grep('/^\/memfd:yoke-channel/', Proc::descriptors($this->server->pid)));
        // PHP would resolve the link by its text, which names no file.
        $memory = popen("cat /proc/{$this->server->pid}/fd/$number", 'r');
        $this->assertSame(self::SLOT_BYTES, strlen(stream_get_contents($memory, self::SLOT_BYTES)));
        for ($held = 0; ($page = stream_get_contents($memory, 4096)) !== '';) {
            $held += strspn($page, "\0") < strlen($page) ? strlen($page) : 0;
        }
        $this->assertSame(0, pclose($memory));
        return $held;
    }

    private function scaled(int $full): int
    {
        return getenv('YOKE_TEST_CHAOS') === 'full' ? $full : intdiv($full, 10);
    }

    private function start(): void
    {
        mt_srand((int) (getenv('YOKE_TEST_SEED') ?: 1));
        $this->server = $this->worker(
            self::HANDLER,
            boot: '$version = require "version.php";',
            // Limits this tight turn a lost slot or place in the queue into a refusal.
            env: ['PHP_WORKERS' => self::WORKERS, 'QUEUE_CAPACITY' => 2 * self::CONNECTIONS, 'MAX_CONNECTIONS' => 2 * self::CONNECTIONS],
            ini: ['opcache.validate_timestamps' => 0],
            files: ['version.php' => '<?php return 0;', 'runs' => ''],
        );
        $this->clients = array_map(fn () => $this->server->connect(), range(1, self::CONNECTIONS));
    }

    /**
     * Each client reads its answer and at once sends a request that does one of `actions`, if there are any.
     *
     * @return Response[]
     */
    private function turn(array $actions): array
    {
        $responses = [];
        foreach ($this->clients as $index => $client) {
            if (isset($this->pending[$index])) {
                [$number, $answer] = $this->pending[$index];
                $responses[] = $response = $client->read();
                if ($response->status !== 200) {
                    $this->failed[$number] = $response->status;
                } elseif ($response->body !== $answer) {
                    $this->fail("Request $number got the answer " . Client::quote($response->body));
                }
            }
            if ($actions) {
                $number = ++$this->sent;
                $body = str_repeat(md5("$number"), mt_rand(0, 100));
                $this->pending[$index] = [$number, "$number:" . strrev($body)];
                $client->sendRequest('POST', "/?n=$number&do=" . $actions[array_rand($actions)], [], $body);
            }
        }
        return $responses;
    }

    private function turnUntil(callable $isWanted, array $actions): Response
    {
        for ($deadline = microtime(true) + Wait::limit(); microtime(true) < $deadline;) {
            foreach (array_filter($this->turn($actions), $isWanted) as $response) {
                return $response;
            }
        }
        $this->fail('Timed out waiting for a response under load');
    }

    /** Ends the load. Returns the pid that ran each request, by its number. */
    private function finish(): array
    {
        $this->turn([]);
        $this->server->waitForMetric('oxphp_workers_current', self::WORKERS);
        $this->server->waitForMetric('oxphp_pending_requests', 0);
        $this->server->waitForMetric('oxphp_admission_slots_available', 2 * self::CONNECTIONS);
        $this->assertSame([], array_filter($this->clients, fn ($client) => $client->isReadable()), 'a second answer');

        preg_match_all('/^(\d+) (\d+)$/m', $this->server->folder->read('runs'), $lines);
        $runs = array_combine($lines[1], $lines[2]);
        $this->assertCount(count($lines[1]), $runs, 'a request ran twice');
        $this->assertCount($this->sent, $runs + $this->failed, 'a request was answered without running');
        if (getenv('YOKE_TEST_CHAOS') === 'full') {
            fprintf(STDERR, "%d requests, %d failed\n", $this->sent, count($this->failed));
        }
        return $runs;
    }
}
