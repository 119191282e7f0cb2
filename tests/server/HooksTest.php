<?php

namespace Yoke\Tests;

use PHPUnit\Framework\Attributes\DataProvider;

/** Which calls park under RUNTIME_HOOKS, and that nothing else about them changes. */
final class HooksTest extends ServerTestCase
{
    /** Peers that never answer, so that each call waits for its whole timeout. */
    private const PEERS = <<<'PHP'
        function listener(string $address, int $backlog = 64): array {
            $context = stream_context_create(['socket' => ['backlog' => $backlog]]);
            $socket = stream_socket_server($address, context: $context);
            return [$socket, stream_socket_get_name($socket, false)];
        }
        function impatient($stream) {
            stream_set_timeout($stream, 0, 20_000);
            return $stream;
        }
        function outcome($stream, $result): array {
            return [$result, stream_get_meta_data($stream)['timed_out']];
        }
        $ticks = 0;
        PHP;

    /** name => [the category that parks it, code, its result] */
    private const CALLS = [
        'sleep' => ['sleep', 'return sleep(0);', 0],
        'usleep' => ['sleep', 'return usleep(5000);', null],
        'time_nanosleep' => ['sleep', 'return time_nanosleep(0, 5_000_000);', true],
        'time_sleep_until' => ['sleep', 'while (!@time_sleep_until(microtime(true) + 0.02)); return true;', true],
        'read' => ['streams', '$s = impatient(fsockopen("tcp://$silent")); return outcome($s, fgets($s));', [false, true]],
        'select' => [
            'streams',
            '$read = [fsockopen("tcp://$silent")]; $none = null; return [stream_select($read, $none, $none, 0, 20_000), $read];',
            [0, []],
        ],
        'http' => [
            'streams',
            'return @file_get_contents("http://$silent/", context: stream_context_create(["http" => ["timeout" => 0.02]]));',
            false,
        ],
        'connect' => [
            'net',
            '[$keep, $full] = listener("tcp://127.0.0.1:0", 0);
             do $held[] = $s = @stream_socket_client("tcp://$full", $code, $text, 0.02); while ($s);
             return $text;',
            'Connection timed out',
        ],
        'handshake' => ['net', 'return @stream_socket_client("tls://$silent", timeout: 0.02);', false],
        'write' => [
            'net',
            '$s = impatient(fsockopen("tcp://$silent")); return outcome($s, @fwrite($s, str_repeat("x", 32 << 20)) < 32 << 20);',
            [true, true],
        ],
        'write without a timeout' => [
            'net',
            '$child = proc_open(["sh", "-c", "sleep 0.02; exec wc -c"], [["socket"], ["pipe", "w"]], $pipes);
             stream_set_timeout($pipes[0], -1); $sent = fwrite($pipes[0], str_repeat("x", 4 << 20)); fclose($pipes[0]);
             return [$sent, (int) fgets($pipes[1]), proc_close($child)];',
            [4 << 20, 4 << 20, 0],
        ],
        'command' => ['never', 'return [exec("sleep 0.01; echo out; exit 3", result_code: $code), $code];', ['out', 3]],
        'unix' => [
            'net',
            '[$s, $keep] = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0); return outcome(impatient($s), fgets($s));',
            [false, true],
        ],
        'lookup' => [
            'net',
            '$s = fsockopen("udp://localhost", 9);
             return preg_match("/^(127.0.0.1|.::1.):9$/", stream_socket_get_name($s, true));',
            1,
        ],
        'gethostbyname' => [
            'net',
            'return [gethostbyname("localhost"), gethostbynamel("localhost")[0]];',
            ['127.0.0.1', '127.0.0.1'],
        ],
        'curl_exec' => [
            'curl',
            '$c = curl_init("http://$silent/"); curl_setopt($c, CURLOPT_TIMEOUT_MS, 100); return [curl_exec($c), curl_errno($c)];',
            [false, 28],
        ],
        'curl_multi_select' => [
            'curl',
            '$m = curl_multi_init(); curl_multi_add_handle($m, curl_init("http://$silent/"));
             for ($i = 0; $i < 4; $i++) { curl_multi_exec($m, $running); $ready = curl_multi_select($m, 0.01); }
             return [$ready, $running];',
            [0, 1],
        ],
        'autoloader' => [
            'never',
            'spl_autoload_register($load = fn () => usleep(5000)); $found = class_exists("Absent");
             spl_autoload_unregister($load); return $found;',
            false,
        ],
        'compiler' => [
            'never',
            'set_error_handler(function () use (&$waited) { usleep(5000); $waited = true; });
             eval(\'return fn ($optional = 1, $required) => 1;\'); restore_error_handler(); return $waited;',
            true,
        ],
        'collector' => [
            'never',
            '$o = new class { public $self; function __destruct() { usleep(5000); } }; $o->self = $o; unset($o);
             return gc_collect_cycles() > 0;',
            true,
        ],
    ];

    public static function settings(): array
    {
        return [
            'off' => [null, []],
            'sleep' => ['sleep', ['sleep']],
            'streams' => ['streams', ['streams']],
            'streams and net' => [" NET ,\tstreams\r\n", ['streams', 'net']],
            'curl' => ['curl', ['curl']],
            'all' => ['1', ['sleep', 'streams', 'net', 'curl']],
        ];
    }

    /** @dataProvider settings */
    #[DataProvider('settings')]
    public function testEachCallParksUnderItsCategoryAndGivesTheSameResult(?string $setting, array $categories): void
    {
        $this->requireExtension('curl', 'openssl');
        $calls = '';
        foreach (self::CALLS as $name => [$category, $code]) {
            // A short wait can be over before the request has parked for it.
            $tries = in_array($category, $categories) ? 200 : 1;
            $calls .= "'$name' => [$tries, function () use (\$silent) { $code }],\n";
        }
        $server = $this->worker(<<<PHP
            if (isset(\$_GET['tick'])) {
                for (note('ticking'); \$ticks >= 0; oxphp_usleep(1)) \$ticks++;
            } elseif (isset(\$_GET['run'])) {
                [\$keep, \$silent] = listener('tcp://127.0.0.1:0');
                foreach ([$calls] as \$name => [\$tries, \$call]) {
                    for (\$before = \$ticks; \$tries-- > 0 && \$ticks === \$before;) {
                        \$report[\$name] = [\$call(), \$ticks > \$before];
                    }
                }
                \$ticks = PHP_INT_MIN;
                echo json_encode(\$report);
            } else {
                echo json_encode(oxphp_server_info()['runtime_hooks']);
            }
            PHP, self::PEERS, env: ['RUNTIME_HOOKS' => $setting]);
        $this->assertSame($categories, $server->get()->json());
        $this->assertSame($categories, $server->internal('/config')->json()['runtime_hooks']);

        $ticker = $server->begin('/?tick');
        $server->waitForNotes();
        $report = $server->get('/?run')->json();
        $ticker->read();
        $expected = array_map(fn ($call) => [$call[2], in_array($call[0], $categories)], self::CALLS);
        $this->assertSame($expected, $report);
    }

    public function testABadCategoryStopsStartUp(): void
    {
        $result = $this->runToExit(env: ['RUNTIME_HOOKS' => 'sleep,files']);
        $this->assertSame(1, $result->exitCode);
        $this->assertMatchesRegularExpression('/RUNTIME_HOOKS.*sleep,files.*streams, net or curl/', $result->stdout . $result->stderr);
    }

    public function testNetIsOffWithoutStreams(): void
    {
        $server = $this->worker('echo json_encode(oxphp_server_info()["runtime_hooks"]);', env: ['RUNTIME_HOOKS' => 'net,curl']);
        $server->expectLog('net is off', 'WARN');
        $this->assertSame(['curl'], $server->get()->json());
    }

    public function testClassicModeHasNoHooksAndAPoolLastsOneRequest(): void
    {
        $server = $this->classic(['index.php' => '$pool = new Yoke\Pool(fn () => new stdClass(), 1);
            echo json_encode([oxphp_server_info()["runtime_hooks"], $pool->get() === $pool->get(), $pool->release()]);',
        ], env: ['RUNTIME_HOOKS' => 'all']);
        $server->expectLog('RUNTIME_HOOKS is ignored', 'WARN');
        $this->assertSame([[[], true, null], [[], true, null]], [$server->get()->json(), $server->get()->json()]);
    }

    public function testOneWorkerHoldsHundredsOfWaitingRequests(): void
    {
        $peer = stream_socket_server('tcp://127.0.0.1:0', context: stream_context_create(['socket' => ['backlog' => 512]]));
        $server = $this->worker(
            '$s = stream_socket_client(getenv("PEER")); fwrite($s, "$_GET[n]\n"); echo fgets($s);',
            env: ['RUNTIME_HOOKS' => 'all', 'PEER' => 'tcp://' . stream_socket_get_name($peer, false)],
        );
        $clients = array_map(fn ($n) => $server->begin("/?n=$n"), range(0, 299));
        $accepted = array_map(fn () => stream_socket_accept($peer, Wait::limit()), $clients);
        array_map(fn ($socket) => fwrite($socket, 'to ' . fgets($socket)), array_reverse($accepted));
        $this->assertSame(array_map(fn ($n) => "to $n\n", range(0, 299)), array_map(fn ($client) => $client->read()->body, $clients));
    }

    public function testRequestsCanSelectOnTheSameStream(): void
    {
        $server = $this->worker(
            'if (isset($_GET["write"])) return fwrite($pair[1], "x");
             note(1); $read = [$pair[0]]; $none = null; echo stream_select($read, $none, $none, null), count($read);',
            '$pair = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);',
            env: ['RUNTIME_HOOKS' => 'all'],
        );
        $clients = [$server->begin(), $server->begin(), $server->begin()];
        $server->waitForNotes(3);
        $server->get('/?write');
        $this->assertSame(['11', '11', '11'], array_map(fn ($client) => $client->read()->body, $clients));
    }

    public function testASelectFailsWhenAnotherRequestClosesItsStream(): void
    {
        $server = $this->worker(
            'if (isset($_GET["close"])) return [fclose($pair[0]), $pair[0] = stream_socket_server("tcp://127.0.0.1:0")];
             note(1); $read = [$pair[0]]; $none = null; echo json_encode(stream_select($read, $none, $none, null));',
            '$pair = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);',
            env: ['RUNTIME_HOOKS' => 'all'],
        )->expectLog('Bad file descriptor', times: 1);
        $selecting = $server->begin();
        $server->waitForNotes();
        $server->get('/?close');
        $this->assertResponse(200, 'false', $selecting->read());
    }

    public function testAReadWithoutAPollParksToo(): void
    {
        $server = $this->worker(
            'if (isset($_GET["write"])) return fwrite($pair[1], "x"); note(1); echo stream_socket_recvfrom($pair[0], 1);',
            '$pair = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);',
            env: ['RUNTIME_HOOKS' => 'all'],
        );
        $reader = $server->begin();
        $server->waitForNotes();
        $server->get('/?write');
        $this->assertResponse(200, 'x', $reader->read());
    }

    public function testTheFirstRequestIsAloneForAWhile(): void
    {
        $server = $this->worker(
            'note((hrtime(true) - $booted) / 1e6); gate();',
            '$booted = hrtime(true);',
            env: ['RUNTIME_HOOKS' => 'sleep'],
        );
        $clients = [$server->begin(), $server->begin()];
        $this->assertGreaterThan(250, $server->waitForNotes(2)[1]);
    }

    public function testADeadlineEndsEachKindOfParkedWait(): void
    {
        $this->requireExtension('curl');
        $server = $this->endlessWaits(['max_execution_time' => 1]);
        $server->expectLog('Request cancelled (timeout)', times: 4);
        $responses = $server->getAll(['/?sleep', '/?read', '/?select', '/?curl']);
        $this->assertSame([504, 504, 504, 504], array_column($responses, 'status'));
        $this->assertSame(4, array_count_values($server->notes())['shutdown function']);
        $this->assertResponse(200, '6', $server->get());
    }

    public function testADrainEndsEachKindOfParkedWait(): void
    {
        $this->requireExtension('curl');
        $server = $this->endlessWaits([], ['WORKER_DRAIN_SECONDS' => 0]);
        $server->expectLog('Request cancelled (recycle)', times: 4);
        $clients = array_map($server->begin(...), ['/?sleep', '/?read', '/?select', '/?curl']);
        $server->waitForNotes(4);
        $server->get('/?leave');
        $this->assertSame([503, 503, 503, 503], array_map(fn ($client) => $client->read()->status, $clients));
        $this->assertSame(4, array_count_values($server->notes())['shutdown function']);
    }

    public static function hooksOnAndOff(): array
    {
        return ['on' => ['curl', true], 'off' => [null, false]];
    }

    /** @dataProvider hooksOnAndOff */
    #[DataProvider('hooksOnAndOff')]
    public function testAWaitForASessionAdmitsOthersOnlyWithHooks(?string $setting, bool $admits): void
    {
        $this->requireExtension('session');
        $server = $this->worker(
            'note($_SERVER["QUERY_STRING"]); if (isset($_GET["session"])) { session_id("abc"); session_start(); note("started"); }',
            env: ['RUNTIME_HOOKS' => $setting],
        );
        $server->get('/?first');
        flock($lock = fopen($server->folder->write('sessions/sess_abc', ''), 'r'), LOCK_EX);
        chown("$server->dir/sessions/sess_abc", fileowner('/proc/' . $server->workerPids()[0] . '/task'));
        $waiting = $server->begin('/?session');
        $server->waitForNotes(2);
        $other = $server->begin('/?other');
        Wait::poll(fn () => $other->isReadable(), $admits ? null : 0.1);
        fclose($lock);
        array_map(fn ($client) => $client->read(), [$waiting, $other]);
        $this->assertSame($admits ? ['other', 'started'] : ['started', 'other'], array_slice($server->notes(), 2));
    }

    /** @dataProvider hooksOnAndOff */
    #[DataProvider('hooksOnAndOff')]
    public function testAWaitForASlowClientAdmitsOthersOnlyWithHooks(?string $setting, bool $admits): void
    {
        $server = $this->worker(
            'note($_SERVER["QUERY_STRING"]);
             if (isset($_GET["slow"])) {
                 for ($i = 0; $i < 32; $i++) { echo str_repeat("x", 1 << 20); flush(); }
                 note("sent");
             }',
            env: ['RUNTIME_HOOKS' => $setting, 'RESPONSE_BUFFER_BYTES' => '64K', 'RESPONSE_SPOOL_MAX_BYTES' => '64K'],
        );
        $server->get('/?first');
        $slow = $server->begin('/?slow');
        $server->waitForLog('PHP waits for the client', 'WARN');
        $other = $server->begin('/?other');
        Wait::poll(fn () => $other->isReadable(), $admits ? null : 0.1);
        $this->assertSame(32 << 20, strlen($slow->read()->body));
        $other->read();
        $this->assertSame($admits ? ['other', 'sent'] : ['sent', 'other'], array_slice($server->notes(), 2));
    }

    public function testAStringThatIsBeingSentOutlivesItsVariable(): void
    {
        foreach ([0, 4096] as $buffering) {
            $server = $this->worker(
                'global $page;
                 $page = str_repeat($_GET["letter"], 32 << 20);
                 note($_GET["letter"]);
                 if (isset($_GET["send"])) echo $page;',
                env: ['RUNTIME_HOOKS' => '1', 'RESPONSE_BUFFER_BYTES' => '64K', 'RESPONSE_SPOOL_MAX_BYTES' => '64K'],
                ini: ['output_buffering' => $buffering, 'memory_limit' => '256M'],
            )->expectLog('PHP waits for the client', 'WARN');
            $slow = $server->begin('/?letter=a&send');
            $server->waitForNotes(1);
            $this->assertResponse(200, '', $server->get('/?letter=b'));
            $this->assertResponse(200, '', $server->get('/?letter=c'));
            $this->assertSame([ord('a') => 32 << 20], count_chars($slow->read()->body, 1));
        }
    }

    private function endlessWaits(array $ini, array $env = []): Server
    {
        $server = $this->worker(<<<'PHP'
            $worker = OxPHP\Server\Worker::current();
            if (!$_GET) return print $worker->requestCount();
            if (isset($_GET['leave'])) return $worker->scheduleExit();
            register_shutdown_function(note(...), 'shutdown function');
            [$keep, $silent] = listener('tcp://127.0.0.1:0');
            [$read, $none] = [[fsockopen("tcp://$silent")], null];
            note('waiting');
            match (key($_GET)) {
                'sleep' => sleep(100),
                'read' => fgets($read[0]),
                'select' => stream_select($read, $none, $none, null),
                'curl' => curl_exec(curl_init("http://$silent/")),
            };
            note('returned');
            PHP, self::PEERS, env: $env + ['RUNTIME_HOOKS' => 'all'], ini: $ini);
        $server->get();
        return $server;
    }
}
