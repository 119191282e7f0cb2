<?php

namespace Yoke\Tests;

final class CompressionTest extends ServerTestCase
{
    private const HANDLER = <<<'PHP'
        array_map(header(...), $_GET['headers'] ?? []);
        for ($i = 0; $i < ($_GET['times'] ?? 1); $i++) {
            readfile(__DIR__ . '/public/' . ($_GET['file'] ?? 'a.css'));
        }
        if (isset($_GET['wait'])) {
            gate();
        }
        if (isset($_GET['flush'])) {
            flush();
            gate();
        }
        PHP;

    public function testFilesAndWholeResponsesComeInEachCoding(): void
    {
        $files = ['a.css' => self::text(2000), 'b.css' => self::text(1_300_000)];
        $server = $this->serve($files);
        $client = $server->connect();
        $saved = 0;
        foreach ($files as $name => $text) {
            foreach (['zstd' => 'zstd', 'br' => 'brotli', 'gzip' => 'gzip'] as $coding => $program) {
                foreach (["/$name", "/$name", "/?file=$name"] as $target) {
                    $response = $client->get($target, ['Accept-Encoding' => $coding]);
                    $this->assertSame([$coding, 'Accept-Encoding'], [$response->header('Content-Encoding'), $response->header('Vary')]);
                    $decoded = Process::run([$program, '-dc', $server->folder->write('body', $response->body)])->stdout;
                    $this->assertTrue($decoded === $text, "$target in $coding");
                    $saved += strlen($text) - strlen($response->body);
                }
            }
        }
        $this->assertSame(18, $server->metric('oxphp_compressed_responses_total'));
        $this->assertSame($saved, $server->metric('oxphp_compression_bytes_saved_total'));
    }

    public function testACompressedResponseHasAWeakTagAndNoRanges(): void
    {
        $client = $this->serve(['a.css' => self::text(2000)])->connect();
        $accept = ['Accept-Encoding' => 'gzip, deflate, br, zstd'];
        $plain = $client->get('/a.css');
        $this->assertSame([null, 'Accept-Encoding'], [$plain->header('Content-Encoding'), $plain->header('Vary')]);

        $head = $client->request('HEAD', '/a.css', $accept);
        $file = $client->get('/a.css', $accept + ['Range' => 'bytes=0-9']);
        $this->assertSame(
            [200, 'br', 'W/' . $plain->header('ETag'), null, $head->header('Content-Length')],
            [$file->status, ...array_map($file->header(...), ['Content-Encoding', 'ETag', 'Accept-Ranges', 'Content-Length'])],
        );
        $fresh = $client->get('/a.css', $accept + ['If-None-Match' => $file->header('ETag')]);
        $this->assertSame([304, $file->header('ETag'), 'Accept-Encoding'], [$fresh->status, $fresh->header('ETag'), $fresh->header('Vary')]);

        $page = $client->get(self::withHeaders('HTTP/1.1 404 Lost', 'ETag: "a"', 'Vary: Cookie', 'Content-Length: 2000'), $accept);
        $this->assertSame(
            ['Lost', 'zstd', 'W/"a"', 'Cookie, Accept-Encoding'],
            [$page->reason, ...array_map($page->header(...), ['Content-Encoding', 'ETag', 'Vary'])],
        );
    }

    public function testWhatWouldNotGainOrMustNotChangeIsLeftAlone(): void
    {
        $text = self::text(2000);
        $noise = random_bytes(2000);
        $client = $this->serve(['a.css' => $text, 'a.png' => $text, 'noise.css' => $noise, 'tiny.css' => self::text(255)])->connect();
        $expected = [
            '/a.png' => $text, '/noise.css' => $noise, '/?file=noise.css' => $noise, '/tiny.css' => self::text(255),
            self::withHeaders('Content-Type: image/png') => $text,
            self::withHeaders('Content-Encoding: own') => $text,
            self::withHeaders('Cache-Control: private, no-transform') => $text,
            self::withHeaders('HTTP/1.1 206 Partial Content', 'Content-Range: bytes 0-1999/3000') => $text,
        ];
        foreach ($expected as $target => $body) {
            $this->assertSame($body, $client->get($target, ['Accept-Encoding' => '*'])->body, $target);
        }
    }

    public function testAFlushedResponseIsNotHeldBack(): void
    {
        foreach ([2000, 600_000] as $length) {
            $text = self::text($length);
            $client = $this->serve(['a.css' => $text])->begin('/?flush', ['Accept-Encoding' => 'gzip']);
            $this->assertNull($client->readHead()->header('Content-Encoding'));
            $this->assertTrue($client->readUntil(substr($text, -40)) === $text);
        }
    }

    public function testALargeResponseThatProvesUnfitArrivesAsItIs(): void
    {
        $text = self::text(600_000);
        $client = $this->serve(['a.css' => $text])->connect();
        $accept = ['Accept-Encoding' => 'zstd'];
        $this->assertSame('zstd', $client->get(self::withHeaders('Content-Length: 600000'), $accept)->header('Content-Encoding'));
        $this->assertTrue($client->get('/?times=6', $accept)->body === str_repeat($text, 6));
        foreach ([400_000, 599_999] as $length) {
            $this->assertTrue($client->get(self::withHeaders("Content-Length: $length"), $accept)->body === substr($text, 0, $length));
        }
    }

    public function testAHeldResponseEndsCleanlyWithItsWorkerOrItsClient(): void
    {
        $server = $this->serve(['a.css' => self::text(600_000)])->allowLog('~^(Worker died|PHP engine died|Dead workers detected)~');
        $accept = ['Accept-Encoding' => 'zstd'];
        $doomed = $server->begin('/?wait', $accept);
        $server->gate()->waitForArrival();
        posix_kill($server->workerPids()[0], SIGKILL);
        $this->assertResponse(500, '500 PHP Worker Error', $doomed->read());

        $leaving = $server->begin('/?wait', $accept);
        $server->gate()->waitForArrival(2);
        $leaving->reset();
        $server->gate()->open();
        $this->assertSame('zstd', $server->get('/', $accept)->header('Content-Encoding'));
    }

    public function testSlowCompressionHoldsUpNobodyElse(): void
    {
        $server = $this->serve(['a.css' => 'small', 'b.css' => self::text(400_000)], ['COMPRESSION_BROTLI_LEVEL' => 11, 'TOKIO_WORKERS' => 1]);
        [$leaving, $staying] = array_map(fn () => $server->begin('/b.css', ['Accept-Encoding' => 'br']), [1, 2]);
        $server->waitForMetric('oxphp_requests_total', 2);
        $leaving->reset();
        $this->assertSame('small', $server->get('/a.css')->body);
        $this->assertFalse($staying->isReadable());
        $this->assertSame('br', $staying->read()->header('Content-Encoding'));
    }

    public function testABodySentWithTheRequestForAFileReachesNoWorker(): void
    {
        $server = $this->serve(['a.css' => self::text(200_000)]);
        $head = "GET /a.css HTTP/1.1\r\nHost: a\r\nAccept-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n\r\n";
        $client = $server->connect()->send($head . "1\r\na\r\n0\r\n\r\n");
        $response = $client->read();
        $this->assertSame(['gzip', 'text/css'], [$response->header('Content-Encoding'), $response->header('Content-Type')]);
        $this->assertSame(200, $client->get('/')->status);
        $server->waitForMetric('oxphp_worker_requests_handled_total', 1);
    }

    public function testSettingsChooseTheCodings(): void
    {
        $files = ['a.css' => self::text(2000)];
        $server = $this->serve($files, ['COMPRESSION_ENCODINGS' => 'Brotli, gzip', 'COMPRESSION_BROTLI_LEVEL' => 0]);
        $this->assertSame('gzip', $server->get('/', ['Accept-Encoding' => '*'])->header('Content-Encoding'));

        $server = $this->serve($files, ['COMPRESSION_ENCODINGS' => 'off']);
        foreach ($server->getAll(['/', '/a.css'], ['Accept-Encoding' => '*']) as $response) {
            $this->assertSame([null, null], [$response->header('Content-Encoding'), $response->header('Vary')]);
        }
    }

    private function serve(array $public, array $env = []): Server
    {
        $files = array_combine(array_map(fn ($name) => "public/$name", array_keys($public)), $public);
        return $this->worker(self::HANDLER, env: $env, files: $files);
    }

    private static function withHeaders(string ...$headers): string
    {
        return '/?' . http_build_query(['headers' => $headers]);
    }

    private static function text(int $length): string
    {
        return substr(implode(array_map(fn ($i) => '#a' . crc32("$i") . " { top: {$i}px }\n", range(0, intdiv($length, 16)))), 0, $length);
    }
}
