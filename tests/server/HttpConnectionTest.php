<?php

namespace Yoke\Tests;

final class HttpConnectionTest extends ServerTestCase
{
    public function testEachKindOfSlowClientTimesOut(): void
    {
        $servers = [];
        foreach (['HEADER', 'BODY', 'KEEPALIVE', 'SEND'] as $kind) {
            $servers[$kind] = $this->worker(
                'for ($i = 0; $_GET && $i < 256; $i++) echo str_repeat("x", 65536);',
                env: ["{$kind}_TIMEOUT_SECONDS" => 1, 'HEADER_TIMEOUT_SECONDS' => $kind === 'HEADER' ? 1 : 600],
            );
        }
        $clients = array_map(fn ($server) => $server->connect(), $servers);
        $silent = $servers['HEADER']->connect();
        $clients['HEADER']->send("GET / HTTP/1.1\r\nName: ");
        $clients['BODY']->sendRequest('POST', '/', ['Content-Length' => 2], 'a');
        $clients['KEEPALIVE']->get();
        $clients['SEND']->sendRequest('GET', '/?large')->readHead();

        // Progress does not restart the clock for a head.
        $this->waitUntil(fn () => $clients['HEADER']->send('x')->isReadable(), 'an answer to the endless head');
        $this->assertResponse(408, '408 Request Timeout', $clients['HEADER']->read());
        $this->assertSame('', $silent->readToClose());
        $this->assertSame(408, $clients['BODY']->read()->status);
        $this->assertSame('', $clients['KEEPALIVE']->readToClose());
        $servers['SEND']->waitForMetric('oxphp_active_connections', 0);
        $this->assertLessThan(256 << 16, strlen($clients['SEND']->readToClose()));
    }

    public function testNoClockRunsAgainstAClientThatWaitsForPhpOrKeepsSending(): void
    {
        $names = ['HEADER_TIMEOUT_SECONDS', 'KEEPALIVE_TIMEOUT_SECONDS', 'SEND_TIMEOUT_SECONDS'];
        $server = $this->worker('gate(); echo "ok";', env: array_fill_keys($names, 1) + ['BODY_TIMEOUT_SECONDS' => 2]);
        $waiting = $server->begin();
        $sending = $server->connect()->sendRequest('POST', '/', ['Content-Length' => 22]);
        for ($i = 0; $i < 22; $i++) {
            usleep(100_000);
            $sending->send('x');
        }
        $server->gate()->open();
        $this->assertResponse(200, 'ok', $waiting->read());
        $this->assertResponse(200, 'ok', $sending->read());
    }

    public function testIpv6(): void
    {
        $this->requireIpv6();
        $server = $this->worker('echo "$_SERVER[REMOTE_ADDR] $_SERVER[SERVER_ADDR]";', env: ['LISTEN_ADDR' => '[::1]:0']);
        $this->assertResponse(200, '::1 ::1', $server->get('/', ['Host' => '[::1]:80']));
    }

    public function testAddressesAndPorts(): void
    {
        $client = $this->worker('echo "$_SERVER[REMOTE_ADDR]:$_SERVER[REMOTE_PORT]";')->connect();
        $this->assertResponse(200, stream_socket_get_name($client->socket, false), $client->get());
    }

    public function testUnixSocket(): void
    {
        $server = $this->worker('echo $_SERVER["REMOTE_ADDR"];', env: ['LISTEN_ADDR' => 'unix:{dir}/http.sock']);
        $this->assertResponse(200, 'unix:', $server->get());
    }

    public function testPastMaxConnectionsAClientWaitsItsTurn(): void
    {
        $server = $this->worker('echo "ok";', env: ['MAX_CONNECTIONS' => 2, 'GATEWAY_THREADS' => 2]);
        [$first, $second, $third] = [$server->begin(), $server->begin(), $server->begin()];
        $server->waitForLog('MAX_CONNECTIONS is reached', 'WARN');
        $this->assertResponse(200, 'ok', $first->read());
        $this->assertResponse(200, 'ok', $second->read());
        $this->assertFalse($third->isReadable());
        $this->assertSame(1, $server->metric('oxphp_accept_stalled'));

        $second->close();
        $this->assertResponse(200, 'ok', $third->read());
        $server->waitForMetric('oxphp_accept_stalled', 0);
        $this->assertSame(1, $server->metric('oxphp_accept_stalls_total'));
    }

    public function testConnectionsCannotUseUpTheDescriptors(): void
    {
        $server = $this->worker('echo strlen(file_get_contents("php://input"));', wrapper: ['prlimit', '--nofile=128']);
        $server->allowLog('~open files|descriptors~i', 'WARN');
        $clients = array_map(fn () => $server->connect(), range(1, 128));
        $server->waitForLog('accept loop parked', 'WARN');
        $this->assertResponse(200, '200000', array_shift($clients)->request('PUT', '/', [], str_repeat('x', 200000)));
        $last = array_pop($clients);
        $clients = [];
        $this->assertResponse(200, '0', $last->get());
    }

    public function testSeveralLoopsKeepTheirRequestsApart(): void
    {
        $server = $this->worker('echo $_GET["n"];', env: ['GATEWAY_THREADS' => 3, 'PHP_WORKERS' => 2]);
        $responses = $server->getAll(array_map(fn ($n) => "/?n=$n", range(0, 299)));
        $this->assertSame(range(0, 299), array_map(fn ($response) => (int) $response->body, $responses));
        $this->assertCount(300, array_unique(array_map(fn ($response) => $response->header('X-Request-ID'), $responses)));
        $this->assertSame(300, $server->metric('oxphp_requests_total'));
    }
}
