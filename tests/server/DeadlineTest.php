<?php

namespace Yoke\Tests;

/** Limits are whole seconds, so each test runs its cases together. */
final class DeadlineTest extends FatalCase
{
    private const MESSAGE = 'Maximum execution time of 1 second exceeded';

    /** A worker each. All must end with 504, past their catch and finally blocks, and run their shutdown functions. */
    private function assertAllTimeOut(array $cases, array $env = []): Server
    {
        $wrap = fn ($code) => 'register_shutdown_function(fn () => print json_encode([connection_status(), error_get_last()["message"]]));
            gate(); set_time_limit(1); try { ' . $code . ' echo "went on"; } catch (Throwable $caught) { echo $caught; } finally { echo "finally"; }';
        $server = $this->routes(array_map($wrap, $cases), env: $env + ['PHP_WORKERS' => count($cases)]);
        $server->expectLog(self::TIMEOUT, 'ERROR', times: count($cases));
        $clients = array_map(fn ($name) => $server->begin('/' . rawurlencode($name)), array_keys($cases));
        $server->gate()->waitForArrival(count($cases))->open();

        $this->assertSame(
            array_fill_keys(array_keys($cases), '504 ' . json_encode([CONNECTION_TIMEOUT, self::MESSAGE])),
            array_combine(array_keys($cases), array_map(fn ($client) => ($read = $client->read())->status . " $read->body", $clients)),
        );
        $this->assertHealthy($server);
        $this->assertSame([], $this->recycles($server));
        return $server;
    }

    public function testRunningCodeEndsWhereverItIs(): void
    {
        $this->assertAllTimeOut([
            'loop' => 'spin();',
            'usort' => '$list = [3, 2, 1]; usort($list, fn () => spin());',
            'generator' => 'foreach ((fn () => yield from (fn () => yield spin())())() as $item);',
            'Fiber' => '(new Fiber(fn () => (new Fiber(spin(...)))->start()))->start();',
            'finally' => 'try { throw new Exception(); } finally { spin(); }',
            'destructor' => 'new OnDestruct(spin(...));',
            'destructor under an exception' => '(function () { $held = new OnDestruct(spin(...)); throw new Exception(); })();',
            'autoloader' => 'spl_autoload_register(fn () => spin()); new Missing();',
            'error handler' => 'set_error_handler(fn () => spin()); echo $undefined;',
            'arguments' => 'usleep(900_000); for ($text = megabytes(1);;) { max([$text], md5($text), [$text]); }',
            'interpolation' => 'usleep(900_000); for ($text = megabytes(1), $md5 = "md5";;) { $made = "{$md5($text)}-{$md5($text)}-$md5"; }',
        ]);
    }

    public function testABlockingCallEndsAtTheDeadline(): void
    {
        $silent = stream_socket_server('tcp://127.0.0.1:0');
        $address = stream_socket_get_name($silent, false);
        $cases = [
            'sleep' => 'sleep(60);',
            'usleep' => 'usleep(60_000_000);',
            'time_sleep_until' => 'time_sleep_until(time() + 60);',
            'read' => "fread(stream_socket_client('tcp://$address'), 1);",
            'read to the end' => "stream_get_contents(stream_socket_client('tcp://$address'));",
            'write' => "fwrite(stream_socket_client('tcp://$address'), megabytes(32));",
            'write without a timeout' => "stream_set_timeout(\$s = stream_socket_client('tcp://$address'), -1); fwrite(\$s, megabytes(32));",
            'http' => "file_get_contents('http://$address/');",
            'accept' => 'stream_socket_accept(stream_socket_server("tcp://127.0.0.1:0"), 60);',
            'stream_select' => "\$read = [stream_socket_client('tcp://$address')]; stream_select(\$read, \$none, \$none, null);",
            'flock' => 'flock($held = fopen(__FILE__, "r"), LOCK_EX); flock(fopen(__FILE__, "r"), LOCK_EX);',
            'recvfrom' => "stream_socket_recvfrom(stream_socket_client('tcp://$address'), 1);",
        ];
        if ($this->enginePhp()->has('sockets')) {
            $cases['socket_read'] = 'socket_create_pair(AF_UNIX, SOCK_STREAM, 0, $pair); socket_read($pair[0], 1);';
            $cases['socket_recv'] = 'socket_create_pair(AF_UNIX, SOCK_STREAM, 0, $pair); socket_recv($pair[0], $data, 2, MSG_WAITALL);';
            $cases['socket_write'] = 'socket_create_pair(AF_UNIX, SOCK_STREAM, 0, $pair); socket_write($pair[0], megabytes(8));';
            $cases['socket_recvmsg'] = 'socket_create_pair(AF_UNIX, SOCK_STREAM, 0, $pair);
                $message = ["buffer_size" => 1, "controllen" => 64]; socket_recvmsg($pair[0], $message);';
            $cases['socket_accept'] = 'socket_bind($s = socket_create(AF_INET, SOCK_STREAM, 0), "127.0.0.1"); socket_listen($s); socket_accept($s);';
        }
        if ($this->enginePhp()->has('curl')) {
            $cases['curl'] = "curl_exec(curl_init('http://$address/'));";
            $cases['curl_multi'] = "curl_multi_add_handle(\$multi = curl_multi_init(), curl_init('http://$address/'));
                for (;;) { curl_multi_exec(\$multi, \$running); curl_multi_select(\$multi, 60); }";
        }
        $this->assertAllTimeOut($cases);
    }

    public function testAWaitForACommandEndsAtTheDeadline(): void
    {
        $open = '$process = proc_open(["cat"], [["pipe", "r"], ["pipe", "w"], ["null"]], $pipes);';
        $this->assertAllTimeOut([
            'shell_exec' => 'shell_exec("exec sleep 600");',
            'exec, with its output closed' => 'exec("exec sleep 600 >&-");',
            'passthru' => 'passthru("exec sleep 600");',
            'popen' => 'fgets(popen("exec sleep 600", "r"));',
            'pclose' => 'pclose(popen("exec sleep 600", "w"));',
            'read' => "$open stream_get_contents(\$pipes[1]);",
            'write' => "$open fwrite(\$pipes[0], megabytes(8));",
            'proc_close' => 'proc_close(proc_open(["sleep", "600"], [], $pipes));',
        ]);
    }

    public function testAWaitForACommandEndsAtTheDeadlineInClassicModeToo(): void
    {
        $server = $this->classic(['index.php' => 'set_time_limit(1); $_GET["call"]("exec sleep 600");'], env: ['PHP_WORKERS' => 2]);
        $server->expectLog(self::TIMEOUT, 'ERROR', times: 2);
        $this->assertSame([504, 504], array_column($server->getAll(['/?call=shell_exec', '/?call=system']), 'status'));
    }

    public function testUnderHooksAConnectAHandshakeAWriteAndARepeatedReadEndAtTheDeadline(): void
    {
        $this->requireExtension('openssl');
        $silent = stream_socket_server('tcp://127.0.0.1:0');
        $address = stream_socket_get_name($silent, false);
        $this->assertAllTimeOut([
            'connect' => '$full = stream_socket_server("tcp://127.0.0.1:0", context: stream_context_create(["socket" => ["backlog" => 0]]));
                for (;;) { $held[] = stream_socket_client("tcp://" . stream_socket_get_name($full, false), timeout: 60); }',
            'handshake' => "stream_socket_client('tls://$address', timeout: 60);",
            'write' => "fwrite(stream_socket_client('tcp://$address'), megabytes(32));",
            'read to the end' => "stream_get_contents(stream_socket_client('tcp://$address'));",
        ], ['RUNTIME_HOOKS' => 'all', 'PHP_WORKERS' => 1]);
    }

    public function testATlsHandshakeAndReadEndAtTheDeadline(): void
    {
        $this->requireExtension('openssl');
        $key = openssl_pkey_new(['private_key_type' => OPENSSL_KEYTYPE_EC, 'curve_name' => 'prime256v1']);
        openssl_x509_export(openssl_csr_sign(openssl_csr_new(['commonName' => 'test'], $key), null, $key, 1), $certificate);
        openssl_pkey_export($key, $keyText);
        $peer = $this->spawn([PHP_BINARY, '-r', '
            $context = stream_context_create(["ssl" => ["local_cert" => $argv[1]]]);
            $listener = stream_socket_server("tls://127.0.0.1:0", context: $context);
            echo stream_socket_get_name($listener, false);
            $held = stream_socket_accept($listener, 60);
            sleep(60);', (new Folder())->write('peer.pem', $certificate . $keyText)]);
        $silent = stream_socket_server('tcp://127.0.0.1:0');
        $connect = fn ($address) => "stream_socket_client('tls://$address', context: stream_context_create(['ssl' => ['verify_peer' => false, 'verify_peer_name' => false]]))";
        $this->assertAllTimeOut([
            'handshake' => $connect(stream_socket_get_name($silent, false)) . ';',
            'read' => 'fread(' . $connect($this->waitUntil($peer->stdout(...))) . ', 1);',
        ]);
    }

    public function testTheReplyToACallThatWasCutShortNeverReachesALaterRequest(): void
    {
        $socket = $this->redis();
        $connect = "\$stream = stream_socket_client('unix://$socket');";
        $clients = ['stream' => [$connect, 'fwrite($stream, "BLPOP list 0\r\n"); fgets($stream);', 'fwrite($stream, "ECHO own\r\n"); fgets($stream); echo trim(fgets($stream));']];
        if ($this->enginePhp()->has('redis')) {
            $clients['redis'] = ["\$redis = new Redis(); \$redis->connect('$socket');", '$redis->blPop(["list"], 0);', 'echo $redis->echo("own");'];
        }
        $servers = array_map(
            fn ($code) => $this->routes(['wait' => $code[1], 'ask' => $code[2]], $code[0], ini: ['max_execution_time' => 1]),
            $clients,
        );
        $waiting = array_map(fn ($server) => $server->expectLog(self::TIMEOUT, 'ERROR', times: 1)->begin('/wait'), $servers);
        foreach ($waiting as $client) {
            $this->assertSame(504, $client->read()->status);
        }
        fwrite(stream_socket_client("unix://$socket"), "RPUSH list stale stale\r\n");
        foreach ($servers as $server) {
            $this->assertResponse(200, 'own', $server->allowLog('lasting connection', 'WARN')->allowDescriptors(1)->get('/ask'));
        }
        $servers['stream']->expectLog('lasting connection', 'WARN', times: 1);
    }

    public function testEachParkedRequestHasItsOwnLimit(): void
    {
        $routes = [
            'parked' => 'register_shutdown_function(fn () => print connection_status()); oxphp_sleep(60);',
            'parked in a Fiber' => '(new Fiber(fn () => oxphp_sleep(60)))->start();',
            'parked often' => 'for (;;) { oxphp_usleep(10_000); }',
            'longer' => 'set_time_limit(30); oxphp_usleep(1_200_000); echo ini_get("max_execution_time"), connection_status();',
            'unlimited' => 'ini_set("max_execution_time", "0"); oxphp_usleep(1_200_000);',
            'restored' => 'set_time_limit(30); ini_restore("max_execution_time"); oxphp_sleep(60);',
            'restarted' => 'for ($n = 0; $n < 12; $n++) { set_time_limit(1); oxphp_usleep(100_000); }',
            'slow shutdown function' => 'register_shutdown_function(function () { oxphp_usleep(100_000); echo "whole"; }); oxphp_sleep(60);',
            'endless shutdown function' => 'register_shutdown_function(fn () => oxphp_sleep(60));',
            'endless twice' => 'register_shutdown_function(fn () => oxphp_sleep(60)); oxphp_sleep(60);',
            'own status' => 'http_response_code(201); echo "so far"; oxphp_sleep(60);',
            'flushed' => 'echo "so far"; flush(); oxphp_sleep(60);',
        ];
        $server = $this->routes($routes, 'set_time_limit(1);', ini: ['max_execution_time' => 300]);
        $life = $this->assertHealthy($server->expectLog(self::TIMEOUT . ' error=' . self::MESSAGE, 'ERROR', times: 10));
        $this->assertSame([
            'parked' => '504 2',
            'parked in a Fiber' => '504 ',
            'parked often' => '504 ',
            'longer' => '200 300',
            'unlimited' => '200 ',
            'restored' => '504 ',
            'restarted' => '200 ',
            'slow shutdown function' => '504 whole',
            'endless shutdown function' => '504 ',
            'endless twice' => '504 ',
            'own status' => '504 so far',
            'flushed' => '200 so far',
        ], array_map(fn ($response) => "$response->status $response->body", $this->getTogether($server, $routes)));
        $this->assertSame($life, $this->assertHealthy($server));
    }

    public function testALimitThatRunsOutBehindABusyNeighbourEndsItsOwnRequestAfterwards(): void
    {
        $routes = [
            'parked' => 'register_shutdown_function(function () { usleep(1000); note("whole"); });
                for (note("parked"); $step === 0; oxphp_usleep(1000));
                set_time_limit(1); $step = 2; oxphp_sleep(60);',
            'busy' => 'for ($step = 1; $step === 1; oxphp_usleep(1));
                echo json_encode([time_nanosleep(1, 100_000_000), connection_status()]); $_GET && fatal();',
            'fatal' => 'fatal();',
        ];
        $servers = [$this->routes($routes, '$step = 0;')->expectLog(self::TIMEOUT, times: 1), $this->routes($routes, '$step = 0;')];
        $parked = array_map(fn ($server) => $server->begin('/parked'), $servers);
        array_map(fn ($server) => $server->waitForNotes(), $servers);
        // There the busy request is the third to fail, and the recycle comes before the spent limit.
        $servers[1]->allowLog('~^(PHP: Cannot redeclare|Worker request failed|Worker mode thread retired|Dead workers)~');
        array_map($servers[1]->expectLog('Request cancelled (recycle)', times: 1)->get(...), ['/fatal', '/fatal']);
        $busy = [$servers[0]->begin('/busy'), $servers[1]->begin('/busy?fatal')];

        $this->assertResponse(200, '[true,0]', $busy[0]->read());
        $this->assertResponse(500, '[true,0]', $busy[1]->read());
        $this->assertSame([504, 503], $this->statuses([$parked[0]->read(), $parked[1]->read()]));
        $this->assertSame([['parked', 'whole'], ['parked', 'whole']], array_map(fn ($server) => $server->waitForNotes(2), $servers));
    }

    public function testAShutdownComesBeforeALimitThatRanOutBehindABusyNeighbour(): void
    {
        $server = $this->routes([
            'parked' => 'register_shutdown_function(function () { usleep(1000); note("whole"); });
                for (note("parked"); $step === 0; oxphp_usleep(1000));
                set_time_limit(1); $step = 2; oxphp_sleep(60);',
            'busy' => 'for ($step = 1; $step === 1; oxphp_usleep(1)); usleep(1_100_000); gate();',
        ], '$step = 0;', env: ['DRAIN_TIMEOUT_SECONDS' => 0]);
        $parked = $server->allowLog('Drain timeout')->expectLog('Request cancelled (shutdown)', times: 2)->begin('/parked');
        $server->waitForNotes();
        $busy = $server->begin('/busy');
        $server->gate()->waitForArrival();
        $server->signal(SIGTERM);
        $this->assertSame([503, 503], $this->statuses([$parked->read(), $busy->read()]));
        $this->assertSame([0, ['parked', 'whole']], [$server->waitForExit()->exitCode, $server->notes()]);
    }

    public function testUnderHooksAReadEndsAtItsOwnRequestsDefaultSocketTimeout(): void
    {
        $silent = stream_socket_server('tcp://127.0.0.1:0');
        $address = stream_socket_get_name($silent, false);
        $server = $this->routes(
            ['read' => "ini_set('default_socket_timeout', 1); fgets(\$stream = stream_socket_client('tcp://$address'));
                echo json_encode(stream_get_meta_data(\$stream)['timed_out']);"],
            ini: ['default_socket_timeout' => 600],
            env: ['RUNTIME_HOOKS' => 'streams'],
        );
        $this->assertResponse(200, 'true', $server->get('/read'));
    }

    public function testTimeInTheQueueDoesNotCount(): void
    {
        $server = $this->routes(
            ['busy' => 'set_time_limit(0); gate(); usleep(1_100_000);', 'queued' => 'usleep(1000);'],
            ini: ['max_execution_time' => 1],
        );
        $busy = $server->begin('/busy');
        $server->gate()->waitForArrival();
        $queued = $server->begin('/queued');
        $server->gate()->open();
        $this->assertSame([200, 200], $this->statuses([$busy->read(), $queued->read()]));
    }

    public function testWorkBetweenRequestsAndAfterTheLoopHasTheLimitToo(): void
    {
        $ini = ['max_execution_time' => 1];
        $between = $this->routes(['garbage' => '$cycle = new OnDestruct(fn () => sleep(60)); $cycle->self = $cycle;'], ini: $ini);
        $life = $between->get('/garbage')->header('X-Life');
        $afterwards = array_map(
            fn ($code) => $this->routes([], 'register_shutdown_function("note", "shutdown");', $code, ini: $ini),
            ['spin();', 'sleep(60);'],
        );
        array_map(fn ($server) => $server->expectLog('PHP: ' . self::MESSAGE, 'ERROR', times: 1)->signal(SIGTERM), $afterwards);
        foreach ($afterwards as $server) {
            $this->assertSame([0, ['shutdown']], [$server->waitForExit()->exitCode, $server->notes()]);
        }
        $between->waitForLog(self::TIMEOUT, 'ERROR');
        $this->assertSame($life, $this->assertHealthy($between));
    }

    public function testARequestSetsNoTimer(): void
    {
        $trace = (new Folder())->write('trace', '');
        $calls = 'trace=setitimer,timer_settime,timerfd_settime,alarm,rt_sigaction,rt_sigprocmask,%file';
        $server = $this->routes(
            ['mark' => 'file_exists("/the-mark");', 'limit' => 'set_time_limit(20); oxphp_usleep(1);'],
            wrapper: ['strace', '-D', '-f', '-qq', '-e', $calls, '-o', $trace],
        );
        $client = $server->connect();
        array_map($client->get(...), ['/limit', '/mark', ...array_fill(0, 20, '/limit'), '/mark']);
        $this->waitUntil(fn () => substr_count(file_get_contents($trace), '/the-mark') === 2);
        $this->assertSame([], preg_grep('/(timer|alarm|rt_sig)\w*\(/', explode("\n", explode('/the-mark', file_get_contents($trace))[1])));
    }
}
