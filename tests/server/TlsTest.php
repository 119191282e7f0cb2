<?php

namespace Yoke\Tests;

final class TlsTest extends ServerTestCase
{
    private static Certificate $first;

    public static function setUpBeforeClass(): void
    {
        self::$first = new Certificate();
    }

    public function testBothVersionsCarryBothProtocols(): void
    {
        $server = $this->secure('echo "$_SERVER[SERVER_PROTOCOL] $_SERVER[REQUEST_SCHEME] $_SERVER[HTTPS]";');
        foreach (['1.2', '1.3'] as $version) {
            foreach (['--http1.1' => 'HTTP/1.1', '--no-alpn' => 'HTTP/1.1', '--http2' => 'HTTP/2'] as $option => $protocol) {
                $this->assertSame("$protocol https on", $this->curl($server, $option, "--tlsv$version", '--tls-max', $version));
            }
        }
        $this->assertStringContainsString('no application protocol', $this->openssl($server, '-alpn', 'imap'));
        $this->assertStringContainsString('alert protocol version', $this->openssl($server, '-tls1_1', '-cipher', 'ALL@SECLEVEL=0'));
        $this->assertStringContainsString('alert handshake failure', $this->openssl($server, '-tls1_2', '-cipher', 'ECDHE-ECDSA-AES128-SHA'));
    }

    public function testPlainHttpIsToldWhatThePortSpeaksAndGetsNothingElse(): void
    {
        $server = $this->secure('note("ran");', ['TLS_REDIRECT_ADDR' => '127.0.0.1:0']);
        $server->folder->write('public/a.txt', 'secret');
        $requests = [
            Client::format('GET', '/') . Client::format('GET', '/'),
            Client::format('GET', '/a.txt'),
            Client::format('DELETE', '/', body: str_repeat('a', 200_000)),
            Http2Client::PREFACE,
        ];
        foreach ($requests as $bytes) {
            $client = $server->connect()->send($bytes);
            $this->assertResponse(400, '400 Bad Request: this port speaks HTTPS, and the request was plain HTTP', $client->read());
            $this->assertSame('', $client->readToClose());
        }
        $this->assertResponse(400, '', $server->request('HEAD'));
        $this->assertSame([], $server->notes());
    }

    public function testSessionsResume(): void
    {
        $server = $this->secure('', ['TOKIO_WORKERS' => 2]);
        foreach (['1.2' => '-tls1_2', '1.3' => '-tls1_3'] as $version => $option) {
            $this->assertStringContainsString("New, TLSv$version", $this->openssl($server, $option, '-sess_out', 'session'));
            $this->assertStringContainsString("Reused, TLSv$version", $this->openssl($server, $option, '-sess_in', 'session'));
        }
    }

    public function testTheOldestVersionAndTheHandshakesTimeCanBeSet(): void
    {
        $server = $this->secure('', ['TLS_MIN_VERSION' => '1.3', 'TLS_HANDSHAKE_TIMEOUT_SECONDS' => 1, 'HEADER_TIMEOUT_SECONDS' => 60]);
        $stalled = [$server->connect(), $server->connect()->send("\x16\x03\x01\x02\x00\x01")];
        $this->assertStringContainsString('alert protocol version', $this->openssl($server, '-tls1_2'));
        $patient = self::$first->connect($server);
        $this->assertSame(['', ''], array_map(fn ($client) => $client->readToClose(), $stalled));
        $this->assertSame(200, $patient->get()->status);
    }

    public function testAClientThatSaysGoodbyeBeforeALargeAnswerIsLetGo(): void
    {
        $server = $this->secure('gate(); echo str_repeat("x", 20_000_000);', ['TOKIO_WORKERS' => 1, 'SEND_TIMEOUT_SECONDS' => 3600]);
        $client = self::$first->connect($server)->sendRequest('GET');
        $server->gate()->waitForArrival();
        // With nothing left unread, the close is no reset. The next handshake shows that the server has seen it.
        $client->isReadable();
        $client->close();
        self::$first->connect($server)->close();
        $server->gate()->open();
        $this->waitUntil(fn () => $server->metric('oxphp_active_connections') === 0, 'the connection to close');
    }

    public function testLargeBodiesPassBothWays(): void
    {
        $server = $this->secure('readfile("php://input"); note(1);');
        $bytes = random_bytes(12_000_000);
        $path = $server->folder->write('upload', $bytes);

        // The socket is full by the time this client reads.
        $late = self::$first->connect($server)->sendRequest('PUT', '/', [], $bytes);
        $server->waitForNotes();
        $this->assertSame(md5($bytes), md5($late->read()->body));
        $this->assertSame(md5($bytes), md5($this->curl($server, '--http2', '-X', 'PUT', '--data-binary', "@$path")));
        $nghttp = Process::run(['nghttp', '-H', ':method: PUT', '-d', $path, "https://$server->address/"]);
        $this->assertSame(md5($bytes), md5($nghttp->stdout));

        $bodies = array_map(fn ($length) => substr($bytes, 0, $length), [1, 4097, 16_384, 16_385, 47_000, 65_537, 3]);
        $pipelining = self::$first->connect($server)->send(implode(array_map(fn ($body) => Client::format('PUT', '/', [], $body), $bodies)));
        $this->assertSame(array_map('md5', $bodies), array_map(fn () => md5($pipelining->read()->body), $bodies));
    }

    public function testStaticFilesAreEncryptedToo(): void
    {
        $server = $this->secure('');
        foreach (['small.bin' => 100, 'large.bin' => 5_000_000] as $name => $length) {
            $server->folder->write("public/$name", $bytes = random_bytes($length));
            foreach (['--http1.1', '--http2'] as $protocol) {
                $this->assertSame(md5($bytes), md5($this->curl($server, $protocol, '--request-target', "/$name")));
                $this->assertSame(substr($bytes, -50), $this->curl($server, $protocol, '--request-target', "/$name", '--range', '-50'));
            }
        }
    }

    public function testManyStreamsOnManyConnections(): void
    {
        $server = $this->secure('echo str_repeat("a", 20_000);', ['TOKIO_WORKERS' => 2, 'PHP_WORKERS' => 2]);
        $report = Process::run(['h2load', '-n', 2000, '-c', 8, '-m', 32, "https://$server->address/"])->stdout;
        $this->assertStringContainsString('Application protocol: h2', $report);
        $this->assertStringContainsString('status codes: 2000 2xx', $report);
        $this->assertStringContainsString('(40000000) data', $report);
    }

    public function testAReloadTakesANewPairButNotABadOne(): void
    {
        $server = $this->secure('echo "hi";');
        $open = self::$first->connect($server);
        $open->get();

        $second = new Certificate('second', ['ed25519']);
        $server->folder->write('cert.pem', $second->chain);
        $server->expectLog('Cannot reload the TLS certificate', 'ERROR', 1);
        $refused = $server->command('reload');
        $this->assertSame(1, $refused->exitCode);
        $this->assertStringContainsString('is not that of the first certificate', $refused->output());
        $this->assertResponse(200, 'hi', self::$first->connect($server)->get());

        $second->install($server->folder);
        $this->assertSame(0, $server->command('reload')->exitCode);
        $this->assertResponse(200, 'hi', $second->connect($server)->get());
        $this->assertResponse(200, 'hi', $open->get());

        $authority = new Certificate('authority');
        $third = new Certificate('third', ['rsa:2048', '-CA', $authority->path, '-CAkey', dirname($authority->path) . '/key.pem']);
        $third->install($server->folder)->write('cert.pem', $third->chain . $authority->chain);
        posix_kill(-$server->pid, SIGHUP);
        $server->waitForLog('TLS certificate loaded', count: 3);
        $chain = $authority->connect($server, ['capture_peer_cert_chain' => true]);
        $this->assertCount(2, stream_context_get_options($chain->socket)['ssl']['peer_certificate_chain']);
    }

    public function testPhpCanReadNeitherTheKeyNorTheProcessesThatHoldIt(): void
    {
        $this->requireRoot('only root can keep a file from the user that PHP runs as');
        $server = $this->secure('
            $paths = ["key.pem" => __DIR__ . "/key.pem", "own" => "/proc/self/status"];
            foreach ($_GET["pids"] as $pid) { $paths += ["mem $pid" => "/proc/$pid/mem", "fd $pid" => "/proc/$pid/fd"]; }
            echo json_encode(array_keys(array_filter($paths, fn ($path) => @fopen($path, "r"))));
        ');
        $keepers = array_keys($server->process->family(), 'yoke');
        $this->assertCount(1, $keepers);
        $this->assertMatchesRegularExpression('/^Uid:\t0\t0\t/m', file_get_contents("/proc/$keepers[0]/status"));
        $this->assertSame(['.', '..', '0'], scandir("/proc/$keepers[0]/fd"));
        $this->assertSame(0, $server->command('reload')->exitCode);
        $this->assertSame(['own'], self::$first->connect($server)->get('/?' . http_build_query(['pids' => [$server->pid, ...$keepers]]))->json());

        posix_kill($keepers[0], SIGKILL);
        $server->expectLog('Cannot reload the TLS certificate', 'ERROR', 1);
        $this->assertStringContainsString('restart Yoke', $server->command('reload')->output());
        $this->assertSame(['own'], self::$first->connect($server)->get('/?pids[]=1')->json());

        chmod("$server->dir/key.pem", 0644);
        $this->assertStringContainsString('which PHP can read', $server->command('config', '--check')->output());
    }

    public function testABadPairStopsStartUp(): void
    {
        openssl_pkey_export(self::$first->key, $locked, 'secret');
        $faults = [
            'TLS_CERT is set but TLS_KEY is missing' => [['TLS_KEY' => null], []],
            'TLS_KEY is set but TLS_CERT is missing' => [['TLS_CERT' => null], []],
            'no HTTPS to redirect to' => [['TLS_CERT' => null, 'TLS_KEY' => null, 'TLS_REDIRECT_ADDR' => '127.0.0.1:0'], []],
            'No such file' => [['TLS_KEY' => '{dir}/none'], []],
            'it is not a file' => [['TLS_CERT' => '{dir}'], []],
            'TLS_KEY: no private key found in /' => [[], ['key.pem' => '']],
            'has a passphrase' => [[], ['key.pem' => $locked]],
            'TLS_CERT: no certificate found in /' => [[], ['cert.pem' => self::$first->key]],
            'cannot be used' => [[], ['cert.pem' => self::$first->chain . substr(self::$first->chain, 0, 200)]],
        ];
        foreach ($faults as $message => [$env, $files]) {
            $result = $this->runToExit(...self::$first->options($env), files: $files);
            $this->assertSame(1, $result->exitCode, $message);
            $this->assertStringContainsString($message, $result->logs('config error')[0]->fields['error']);
        }
    }

    public function testThePlainListenerRedirectsAndNeverRunsPhp(): void
    {
        $server = $this->secure('note(1);', ['TLS_REDIRECT_ADDR' => '127.0.0.1:0', 'TOKIO_WORKERS' => 2]);
        $plain = $server->waitForLog('Redirecting to HTTPS')->fields['addr'];
        $tokens = '/.well-known/acme-challenge';
        $server->folder->write("public$tokens/run.php", '<?php echo 1;');
        $server->folder->write("public$tokens/Ab-9_", 'proof');
        $server->folder->write('public/page.txt', 'only over TLS');
        $answer = function (string $method, string $target, string $host = 'app.test') use ($server, $plain) {
            $response = $server->connect($plain)->request($method, $target, ['Host' => $host], 'body');
            return trim("$response->status {$response->header('Location')}");
        };

        $this->assertSame("301 https://$server->address/a?b=%20", $answer('GET', '/a?b=%20', $plain));
        $this->assertSame('301 https://app.test//other.test', $answer('HEAD', '//other.test'));
        $this->assertSame('301 https://[::1]/page.txt', $answer('GET', '/page.txt', '[::1]'));
        $this->assertSame('308 https://app.test/', $answer('POST', '/', 'app.test:1'));
        $this->assertResponse(200, 'proof', $server->connect($plain)->get("$tokens/Ab-9_"));
        $this->assertSame('404', $answer('GET', "$tokens/missing"));
        foreach (['run.php', '../../page.txt', '%2e%2e/%2e%2e/page.txt', ''] as $name) {
            $this->assertSame("301 https://app.test$tokens/$name", $answer('GET', "$tokens/$name"));
        }
        $this->assertSame(400, $server->connect($plain)->send("GET / HTTP/1.0\r\n\r\n")->read()->status);
        $this->assertSame(301, (new Http2Client($server->connect($plain)))->get('/', [':scheme' => 'https'])->status);
        $this->assertSame([], $server->notes());
    }

    public function testAMissingTokenDoesNotFallBackToTheIndex(): void
    {
        $server = $this->classic(['index.html' => 'only over TLS'], ...self::$first->options(['TLS_REDIRECT_ADDR' => '127.0.0.1:0']));
        $plain = $server->waitForLog('Redirecting to HTTPS')->fields['addr'];

        $this->assertSame('only over TLS', $this->curl($server));
        $this->assertSame(404, $server->connect($plain)->get('/.well-known/acme-challenge/missing')->status);
    }

    public function testCurlGetsTheRefusalOfAnUploadThatItIsStillSending(): void
    {
        $server = $this->secure('', ['MAX_BODY_SIZE' => '1K']);
        $server->folder->write('upload', str_repeat('x', 16 << 20));
        foreach (['--http1.1', '--http2'] as $protocol) {
            $this->assertStringStartsWith('413 ', $this->curl($server, $protocol, '--data-binary', "@$server->dir/upload"));
        }
    }

    private function secure(string $handler, array $env = []): Server
    {
        return $this->worker($handler, ...self::$first->options($env));
    }

    private function curl(Server $server, string ...$options): string
    {
        return Process::run(['curl', '-sS', '--cacert', self::$first->path, ...$options, "https://$server->address/"])->output();
    }

    /** Makes one request, so that a ticket has time to arrive. */
    private function openssl(Server $server, string ...$options): string
    {
        $script = 'printf "GET / HTTP/1.0\r\n\r\n" | openssl s_client -ign_eof "$@"';
        return Process::run(['sh', '-c', $script, '-', '-connect', $server->address, ...$options], cwd: $server->dir)->output();
    }
}
