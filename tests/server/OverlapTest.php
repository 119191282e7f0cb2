<?php

namespace Yoke\Tests;

final class OverlapTest extends ServerTestCase
{
    /** Answers with the most requests that were ever inside at once. */
    private function counting(string $wait, mixed ...$options): Server
    {
        return $this->worker("\$now++; \$most = max(\$most, \$now); $wait; \$now--; echo \$most;", '$now = 0; $most = 0;', ...$options);
    }

    private static function mostOf(array $responses): int
    {
        return max(array_map(fn ($response) => (int) $response->body, $responses));
    }

    public function testAWorkerTakesRequestsUpToItsLimitAndTheRestWait(): void
    {
        foreach ([1, 3] as $limit) {
            $server = $this->counting('gate(park: true)', env: ['WORKER_MAX_CONCURRENCY' => $limit]);
            $clients = array_map(fn () => $server->begin(), range(1, $limit + 2));
            $server->gate()->waitForArrival($limit);
            $server->waitForMetric('oxphp_queue_depth', 2);
            $server->gate()->open();
            $this->assertSame($limit, self::mostOf(array_map(fn ($client) => $client->read(), $clients)));
        }
    }

    public function testLargeBodiesStayWithTheirRequests(): void
    {
        $server = $this->worker('$input = fopen("php://input", "r"); $start = fread($input, 10); gate(park: true);
            echo md5($start . stream_get_contents($input)), md5(file_get_contents("php://input"));');
        $bodies = array_map(fn ($length) => random_bytes($length), [300_000, 20_000, 100_000]);
        $clients = array_map(fn ($body) => $server->connect()->send(Client::format('POST', '/', ['Content-Type' => 'text/plain'], $body)), $bodies);
        $server->gate()->waitForArrival(3)->open();
        foreach ($bodies as $i => $body) {
            $this->assertSame(md5($body) . md5($body), $clients[$i]->read()->body);
        }
    }

    public function testHundredsParkAtOnce(): void
    {
        $server = $this->counting('while ($most < 300) oxphp_sleep(0.02)');
        $this->assertSame(300, self::mostOf($server->getAll(array_fill(0, 300, '/'))));
    }

    public function testWithoutAParkRequestsAreStrictlySerial(): void
    {
        $server = $this->counting('
            usleep(2000); time_nanosleep(0, 1000); shell_exec("true"); session_id("same"); session_start();
            $pair = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0); $none = null; stream_select($pair, $none, $none, 0, 1000);
            echo str_repeat(" ", 300000); flush()');
        $this->assertSame(1, self::mostOf($server->getAll(array_fill(0, 8, '/'))));
    }

    public function testAWorkerNearItsMemoryLimitTakesNoMore(): void
    {
        $server = $this->counting('$held = str_repeat($_SERVER["REQUEST_URI"], 9 << 20); gate(park: true); $held[0]', ini: ['memory_limit' => '36M']);
        $this->requirePhpAllocator();
        $clients = array_map(fn () => $server->begin(), range(1, 6));
        $server->gate()->waitForArrival(3);
        $server->waitForMetric('oxphp_queue_depth', 3);
        $server->gate()->open();
        foreach ($clients as $client) {
            $this->assertResponse(200, '3', $client->read());
        }
    }

    public function testAFreeWorkerIsPreferredToOneWithAParkedRequest(): void
    {
        $server = $this->worker(
            'if ($_GET) { note(oxphp_worker_id()); gate(park: true); } echo oxphp_worker_id();',
            boot: 'symlink("/proc/" . readlink("/proc/thread-self"), "tmp/worker" . oxphp_worker_id());',
            env: ['PHP_WORKERS' => 2],
        );
        $parked = $server->begin('/?park');
        [$busy] = $server->waitForNotes();
        $free = 1 - $busy;
        for ($round = 0; $round < 20; $round++) {
            $this->waitUntil(fn () => str_contains((string) @file_get_contents("$server->dir/tmp/worker$free/stat"), ') S '), 'it to sleep');
            $this->assertSame("$free", $server->get()->body);
        }
        $server->gate()->open();
        $this->assertSame("$busy", $parked->read()->body);
    }

    public static function noParkZones(): array
    {
        return [
            'autoloader' => ['spl_autoload_register($wait); class_exists("Missing"); spl_autoload_unregister($wait)'],
            'cycle collector' => ['$cycle = new Last($wait); $cycle->self = $cycle; unset($cycle); gc_collect_cycles()'],
            'compiler' => ['set_error_handler($wait); eval(\'return function ($a = 1, $b) {};\')'],
            'tick function' => ['register_tick_function($wait); declare(ticks=1) { $a = 1; } unregister_tick_function($wait)'],
            'array_multisort' => ['$list = [new Text($wait), "a"]; array_multisort($list, SORT_STRING)'],
            'collator' => ['$list = [new Text($wait), "a"]; (new Collator("en"))->sort($list)', 'intl'],
        ];
    }

    /** @dataProvider noParkZones */
    #[\PHPUnit\Framework\Attributes\DataProvider('noParkZones')]
    public function testAWaitBlocksWhereAParkWouldHurtNeighbours(string $code, string $extension = 'Core'): void
    {
        $this->requireExtension($extension);
        $server = $this->worker(
            "if (\$_GET) { $code; gate('after', park: true); } else { note('neighbour'); }",
            boot: '$wait = function () { static $waited; if (!$waited) { $waited = true; gate(park: true); note("waited"); } return true; };
            class Last { public $self; function __construct(public $call) {} function __destruct() { ($this->call)(); } }
            class Text { function __construct(public $call) {} function __toString() { ($this->call)(); return ""; } }',
        );
        $waiting = $server->begin('/?wait');
        $server->gate()->waitForArrival();
        $neighbour = $server->begin();
        $server->waitForMetric('oxphp_queue_depth', 1);
        $server->gate()->open();
        $this->assertSame(200, $neighbour->read()->status);
        $server->gate('after')->open();
        $this->assertSame(200, $waiting->read()->status);
        $this->assertSame(['waited', 'neighbour'], $server->notes());
    }

    public function testUnderHooksOthersAreServedWhileARequestConnectsToMysql(): void
    {
        $this->requireExtension('pdo_mysql', 'mysqli');
        $silent = stream_socket_server('tcp://127.0.0.1:0');
        $port = parse_url(stream_socket_get_name($silent, false), PHP_URL_PORT);
        $server = $this->worker("
            try {
                isset(\$_GET['pdo']) && @new PDO('mysql:host=127.0.0.1;port=$port');
                isset(\$_GET['mysqli']) && @new mysqli('127.0.0.1', port: $port);
            } catch (Exception \$failure) {
                echo \$failure::class;
            }", env: ['RUNTIME_HOOKS' => 'streams,net']);
        foreach (['pdo' => 'PDOException', 'mysqli' => 'mysqli_sql_exception'] as $driver => $exception) {
            $connecting = $server->begin("/?$driver");
            $accepted = $this->waitUntil(fn () => @stream_socket_accept($silent, 0));
            $this->assertResponse(200, '', $server->get());
            fclose($accepted);
            $this->assertResponse(200, $exception, $connecting->read());
        }
    }

    public function testRequestsCanParkInsideCallbacksOfBuiltInFunctions(): void
    {
        $server = $this->worker('
            $nap = function ($value) { oxphp_usleep(random_int(0, 2000)); return $value; };
            $n = $_GET["n"];
            echo preg_replace_callback("/(\d+)-/", fn ($match) => $nap($match[1]), "$n-$n-"),
                json_encode([new class ($nap, $n) implements JsonSerializable {
                    function __construct(private $nap, private $n) {}
                    function jsonSerialize(): mixed { return ($this->nap)([$this->n]); }
                }], depth: 2),
                implode(filter_input_array(INPUT_GET, array_fill_keys(["n", "m"], ["filter" => FILTER_CALLBACK, "options" => $nap])));');
        foreach ($server->getAll(array_map(fn ($n) => "/?n=$n&m=$n", range(0, 39))) as $n => $response) {
            $this->assertSame("$n{$n}[[\"$n\"]]$n$n", $response->body);
        }
    }
}
