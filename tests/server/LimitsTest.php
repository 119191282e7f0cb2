<?php

namespace Yoke\Tests;

/** YOKE_TEST_TRANSFER_MIB sets the size of the large transfers. */
final class LimitsTest extends ServerTestCase
{
    // So little room has no share of memory that would hold more than one body.
    private const BODIES_IN_FILES = ['BODY_SPOOL_MAX_BYTES' => '16M'];
    private const MIB = 1 << 20;
    private const HANDLER = <<<'PHP'
        if (isset($_GET['mib'])) {
            header('Content-Length: ' . ($_GET['mib'] << 20));
            for ($i = 0; $i < $_GET['mib']; $i++) {
                echo str_repeat(pack('N', $i), 1 << 18);
            }
        } else {
            echo hash_file('xxh3', 'php://input');
        }
        PHP;

    public function testTooManyHeadersAreRefused(): void
    {
        $server = $this->worker('', env: ['MAX_HEADER_COUNT' => 3]);
        $this->assertSame(200, $server->raw("GET / HTTP/1.1\r\nHost: a\r\nB: b\r\nC: c\r\n\r\n")->status);
        $this->assertSame(431, $server->raw("GET / HTTP/1.1\r\nHost: a\r\nB: b\r\nC: c\r\nD: d\r\n\r\n")->status);
    }

    public function testRunningOutOfDescriptorsHarmsOnlyWhoNeedsOne(): void
    {
        $server = $this->worker(self::HANDLER, env: ['TOKIO_WORKERS' => 1, ...self::BODIES_IN_FILES], files: ['public/a.txt' => 'file'], wrapper: ['prlimit', '--nofile=256']);
        $server->expectLog('Cannot store a request body')->expectLog('Cannot look up a file')->allowLog('Cannot spool a response');
        $clients = array_map(fn () => $server->connect(), range(1, 130));
        array_map(fn ($client) => $client->get(), $clients);
        [$forPhp, $forFile, $reader] = array_splice($clients, 0, 3);

        // Each unfinished upload holds a file.
        $body = random_bytes(70_000);
        $upload = Client::format('PUT', '/', body: $body);
        array_map(fn ($client) => $client->send(substr($upload, 0, -1)), $clients);
        $server->waitForLog('Cannot store a request body');

        $this->assertResponse(200, hash('xxh3', ''), $forPhp->get());
        $this->assertSame(503, $forFile->get('/a.txt')->status);
        $this->assertSame(self::hashOfPattern(16), self::hashOfBody($reader->sendRequest('GET', '/?mib=16')));
        $outcomes = array_map(fn ($client) => $client->send(substr($upload, -1))->read()->body, $clients);
        $this->assertEqualsCanonicalizing([hash('xxh3', $body), '503 Service Unavailable'], array_values(array_unique($outcomes)));
        $this->assertResponse(200, 'file', $forFile->get('/a.txt'));
    }

    public function testBodiesOfKnownLengthNeedNoFileUntilTheirMemoryIsUsedUp(): void
    {
        $server = $this->worker(self::HANDLER, ini: ['post_max_size' => '16M']);
        $files = fn () => count(preg_grep('/yoke-spool/', array_map(fn ($link) => (string) @readlink($link), glob("/proc/$server->pid/fd/*"))));
        $body = random_bytes(10 * self::MIB);
        $upload = Client::format('PUT', '/', body: $body);
        $received = 0;
        foreach (['first', 'once the memory is given back'] as $round) {
            $clients = [];
            foreach ([0, 0, 1] as $expected) {
                $clients[] = $server->connect()->send(substr($upload, 0, -1));
                $server->waitForMetric('oxphp_request_bytes_total', $received += strlen($body) - 1);
                $this->assertSame($expected, $files(), $round);
            }
            foreach ($clients as $client) {
                $this->assertResponse(200, hash('xxh3', $body), $client->send(substr($upload, -1))->read());
                $received++;
            }
        }
    }

    public function testBodiesShareABoundedSpace(): void
    {
        $server = $this->worker(self::HANDLER, env: ['BODY_SPOOL_MAX_BYTES' => '1M']);
        $server->expectLog('~Cannot store a request body.*BODY_SPOOL_MAX_BYTES is reached~', 'WARN');
        $body = random_bytes(700_000);
        $upload = Client::format('PUT', '/', body: $body);
        $first = $server->connect()->send(substr($upload, 0, -1));
        $server->waitForMetric('oxphp_request_bytes_total', strlen($body) - 1);

        $unsent = $server->request('PUT', '/', ['Content-Length' => strlen($body), 'Expect' => '100-continue']);
        $this->assertSame([503, []], [$unsent->status, $unsent->interim]);
        $this->assertNotNull($unsent->header('Retry-After'));
        $this->assertSame(503, $server->request('PUT', '/', ['Transfer-Encoding' => 'chunked'], Client::chunked($body))->status);
        $this->assertSame(413, $server->request('PUT', '/', ['Content-Length' => self::MIB + 1])->status);
        $this->assertResponse(200, hash('xxh3', 'small'), $server->request('PUT', '/', body: 'small'));

        $this->assertResponse(200, hash('xxh3', $body), $first->send(substr($upload, -1))->read());
        $whole = random_bytes(self::MIB);
        $this->assertResponse(200, hash('xxh3', $whole), $server->request('PUT', '/', body: $whole));
    }

    public function testOneConnectionMaySendManyBodiesButNotTakeAllTheRoom(): void
    {
        $body = random_bytes(100_000);
        $shortages = [
            '' => [],
            'half of BODY_SPOOL_MAX_BYTES' => ['env' => ['BODY_SPOOL_MAX_BYTES' => '2M']],
            'descriptors are short' => ['wrapper' => ['prlimit', '--nofile=256']],
        ];
        foreach ($shortages as $cause => $options) {
            $server = $this->worker(self::HANDLER, ...$options);
            $cause && $server->expectLog("~Cannot store a request body.*$cause~", 'WARN');
            $http2 = new Http2Client($server->connect());
            $streams = array_map(fn () => $http2->sendData($http2->begin('/', [':method' => 'PUT'], false), $body, false), range(1, 40));
            $http2->sync();
            $this->assertResponse(200, hash('xxh3', $body), $server->request('PUT', '/', body: $body));

            $statuses = array_map(fn ($id) => $http2->read(isset($http2->responses[$id]) ? $id : $http2->sendData($id, ''))->status, $streams);
            $this->assertSame(array_fill(0, 8, 200), array_slice($statuses, 0, 8));
            $this->assertSame($cause ? [200, 503] : [200], array_values(array_unique($statuses)));
        }
    }

    public function testAFullDiskHarmsOnlyTheUploadThatFillsIt(): void
    {
        $this->skipUnless(Process::run(['unshare', '--mount', 'true'])->exitCode === 0, 'Needs the right to mount a small disk');
        $mount = 'mount -t tmpfs -o size=1m,mode=1777 none {dir}/tmp && exec "$@"';
        $server = $this->worker(self::HANDLER, env: self::BODIES_IN_FILES, ini: ['sys_temp_dir' => '{dir}/sessions'], wrapper: ['unshare', '--mount', 'sh', '-c', $mount, 'sh']);
        $server->expectLog('Cannot store a request body')->allowLog('Cannot spool a response');
        $body = random_bytes(300_000);
        $upload = Client::format('PUT', '/', body: $body);
        $neighbour = $server->connect()->send(substr($upload, 0, -1));
        $server->waitForMetric('oxphp_request_bytes_total', strlen($body) - 1);

        $this->assertSame(503, $server->request('PUT', '/', body: str_repeat('a', 2 * self::MIB))->status);
        $this->assertResponse(200, hash('xxh3', $body), $neighbour->send(substr($upload, -1))->read());
        $this->assertSame(self::hashOfPattern(16), self::hashOfBody($server->begin('/?mib=16')));
        $this->assertResponse(200, hash('xxh3', $body), $server->raw($upload));
    }

    public function testThousandsOfSlowAndIdleClientsLeaveOthersServed(): void
    {
        $most = posix_getrlimit()['hard openfiles'];
        $this->skipUnless($most >= 6000 && posix_setrlimit(POSIX_RLIMIT_NOFILE, $most, $most), 'Needs 6000 open files');
        $server = $this->worker('echo "worker";', env: ['HEADER_TIMEOUT_SECONDS' => 600], files: ['public/a.txt' => 'file', 'public/a.bin' => '']);
        ftruncate(fopen("$server->dir/public/a.bin", 'w'), 64 * self::MIB);
        $slow = ['', "GET / HTTP/1.1\r\nHo", "PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\na", Client::format('GET', '/a.txt')];
        $crowd = [];
        for ($i = 1; $i <= 5000; $i++) {
            $crowd[] = $socket = stream_socket_client("tcp://$server->address");
            fwrite($socket, $i <= 10 ? Client::format('GET', '/a.bin') : $slow[$i % count($slow)]);
            if ($i % 1000 === 0) {
                $server->waitForMetric('oxphp_active_connections', $i);
            }
        }

        $this->assertResponse(200, 'worker', $server->get('/'));
        $this->assertResponse(200, 'file', $server->get('/a.txt'));
        $server->waitForMetric('oxphp_active_connections', 5000);
        array_map(fclose(...), $crowd);
        $server->waitForMetric('oxphp_active_connections', 0);
    }

    public function testLargeTransfersPassInLittleMemory(): void
    {
        $mib = (int) getenv('YOKE_TEST_TRANSFER_MIB') ?: 48;
        $server = $this->worker(self::HANDLER, env: ['MAX_BODY_SIZE' => "{$mib}M"], ini: ['post_max_size' => 0]);
        $before = (int) Proc::status($server->pid, 'VmHWM');
        $expected = self::hashOfPattern($mib);

        $client = $server->connect()->send("PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: " . $mib * self::MIB . "\r\n\r\n");
        $file = fopen("$server->dir/public/a.bin", 'w');
        foreach (self::pattern($mib) as $piece) {
            $client->send($piece);
            fwrite($file, $piece);
        }
        $this->assertResponse(200, $expected, $client->read());
        $this->assertSame($expected, self::hashOfBody($client->sendRequest('GET', '/a.bin')));

        // PHP writes it all before the client reads any.
        $client->sendRequest('GET', "/?mib=$mib");
        $server->waitForMetric('oxphp_worker_requests_handled_total', 2);
        $this->assertSame($expected, self::hashOfBody($client));
        $this->assertLessThan(16 * 1024, (int) Proc::status($server->pid, 'VmHWM') - $before, 'KiB that the gateway grew by');
    }

    public function testStreamsThatAreNotReadShareBoundedMemory(): void
    {
        foreach (['identity', 'gzip'] as $coding) {
            $server = $this->worker('echo $GLOBALS["page"];', boot: '$GLOBALS["page"] = random_bytes(900_000);', env: ['COMPRESSION_GZIP_LEVEL' => 1]);
            $before = (int) Proc::status($server->pid, 'RssAnon');
            $h2 = new Http2Client($server->connect(), window: 1);
            for ($i = 0; $i < 100; $i++) {
                $h2->readBody($id = $h2->begin('/', ['accept-encoding' => $coding]), 1);
            }
            $server->waitForMetric('oxphp_worker_requests_handled_total', 100);

            $this->assertLessThan(64 * 1024, (int) Proc::status($server->pid, 'RssAnon') - $before, "KiB more, for $coding");
            $h2->allow($id, 1 << 20);
            $this->assertSame(900_000, strlen($h2->read($id)->body));
        }
    }

    private static function pattern(int $mib): \Generator
    {
        for ($i = 0; $i < $mib; $i++) {
            yield str_repeat(pack('N', $i), 1 << 18);
        }
    }

    private static function hashOfPattern(int $mib): string
    {
        $hash = hash_init('xxh3');
        foreach (self::pattern($mib) as $piece) {
            hash_update($hash, $piece);
        }
        return hash_final($hash);
    }

    private static function hashOfBody(Client $client): string
    {
        $response = $client->readHead();
        $hash = hash_init('xxh3');
        while (($piece = $client->readPiece()) !== null) {
            hash_update($hash, $piece);
            $response->body = '';
        }
        return hash_final($hash);
    }
}
