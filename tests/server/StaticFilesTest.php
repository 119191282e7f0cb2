<?php

namespace Yoke\Tests;

final class StaticFilesTest extends ServerTestCase
{
    public function testAFileIsSentAndAllElseGoesToTheWorker(): void
    {
        $types = [
            'a.css' => 'text/css', 'a.min.js' => 'text/javascript', 'A.PNG' => 'image/png', 'a.woff2' => 'font/woff2',
            'a.wasm' => 'application/wasm', 'ä b.html' => 'text/html', 'a.nosuchtype' => 'application/octet-stream',
            '.well-known/acme-challenge/Ab_-9' => 'application/octet-stream',
        ];
        $sources = ['a.php', 'a.PHP', 'a.php.bak', 'a.php~', 'a.phtml', 'a.inc'];
        $client = $this->serve(array_fill_keys([...array_keys($types), ...$sources, '.env', 'README'], 'file') + ['empty.txt' => ''])->connect();

        foreach ($types as $name => $type) {
            $response = $client->get('/' . rawurlencode($name) . '?v=1');
            $this->assertSame([200, $type, 'file'], [$response->status, $response->header('Content-Type'), $response->body]);
        }
        foreach ([...$sources, 'a.php/', 'a.ph%70', 'missing.css', 'README', 'a.css/', ''] as $name) {
            $this->assertResponse(200, 'worker', $client->get("/$name"));
        }
        foreach (['/.env', '/%2Eenv', '/../worker.php', '/a/../a.css', '/..%2fnotes'] as $target) {
            $this->assertResponse(404, '404 Not Found', $client->get($target));
        }
        $this->assertResponse(200, '', $client->get('/empty.txt'));
        $this->assertSame('4', $client->request('HEAD', '/a.css')->header('Content-Length'));
        $refusal = $client->request('POST', '/a.css', body: 'a');
        $this->assertSame([405, 'GET, HEAD'], [$refusal->status, $refusal->header('Allow')]);
        $this->assertResponse(200, 'worker', $client->request('PUT', '/new.css', body: 'a'));
    }

    public function testWithoutARootNoFileIsServed(): void
    {
        $server = $this->worker('echo "worker";', env: ['DOCUMENT_ROOT' => 'false'], files: ['a.css' => 'file']);
        foreach (['/a.css', '/.env', '/worker.php'] as $target) {
            $this->assertResponse(200, 'worker', $server->get($target));
        }
    }

    public function testFilesAreServedWhileEveryWorkerIsBusy(): void
    {
        $server = $this->worker('gate();', files: ['public/a.txt' => 'file']);
        $pending = $server->begin('/');
        $server->gate()->waitForArrival();
        $this->assertResponse(200, 'file', $server->get('/a.txt'));
        $server->gate()->open();
        $this->assertSame(200, $pending->read()->status);
    }

    public function testConditionsAndRanges(): void
    {
        $files = ['small.bin' => random_bytes(1000), 'large.bin' => random_bytes(5_000_000)];
        $client = $this->serve($files)->connect();
        foreach ($files as $name => $bytes) {
            $size = strlen($bytes);
            $whole = $client->get("/$name");
            $this->assertTrue($whole->body === $bytes);
            $this->assertSame(['bytes', 'no-cache'], [$whole->header('Accept-Ranges'), $whole->header('Cache-Control')]);
            $tag = $whole->header('ETag');

            $fresh = $client->get("/$name", ['If-None-Match' => $tag]);
            $this->assertSame([304, $tag, null], [$fresh->status, $fresh->header('ETag'), $fresh->header('Content-Length')]);
            $this->assertSame(304, $client->get("/$name", ['If-Modified-Since' => $whole->header('Last-Modified')])->status);
            $this->assertSame(412, $client->get("/$name", ['If-Match' => '"other"'])->status);

            $part = $client->get("/$name", ['Range' => 'bytes=7-' . ($size - 4), 'If-Range' => $tag]);
            $this->assertSame([206, 'bytes 7-' . ($size - 4) . "/$size"], [$part->status, $part->header('Content-Range')]);
            $this->assertTrue($part->body === substr($bytes, 7, -3));
            $this->assertResponse(206, substr($bytes, -1), $client->get("/$name", ['Range' => 'bytes=-1']));
            $beyond = $client->get("/$name", ['Range' => "bytes=$size-"]);
            $this->assertSame([416, "bytes */$size"], [$beyond->status, $beyond->header('Content-Range')]);
        }
    }

    public function testHttp2GetsTheSameBytes(): void
    {
        $bytes = bin2hex(random_bytes(1_200_000));
        $server = $this->serve(['a.txt' => $bytes]);
        $fetch = fn (string ...$options) => Process::run(
            ['curl', '--silent', '--noproxy', '*', '--http2-prior-knowledge', ...$options, "http://$server->address/a.txt"],
        )->stdout;
        $this->assertTrue($fetch() === $bytes);
        $this->assertTrue($fetch('--range', '7-') === substr($bytes, 7));
        $this->assertTrue(gzdecode($fetch('--header', 'Accept-Encoding: gzip')) === $bytes);
    }

    public function testPipelinedDownloadsArriveWholeAndInOrder(): void
    {
        $files = ['a.bin' => random_bytes(30_000), 'b.bin' => random_bytes(300_000)];
        $names = array_merge(...array_fill(0, 40, array_keys($files)));
        $client = $this->serve($files)->connect()->send(implode(array_map(fn ($name) => Client::format('GET', "/$name"), $names)));
        foreach ($names as $name) {
            $this->assertTrue($client->read()->body === $files[$name]);
        }
    }

    public function testAFileThatShrinksWhileItIsSentCutsTheResponse(): void
    {
        $server = $this->serve(['a.bin' => '']);
        $file = fopen("$server->dir/public/a.bin", 'w');
        ftruncate($file, 256 << 20);
        $client = $server->begin('/a.bin');
        $this->assertSame((string) (256 << 20), $client->readHead()->header('Content-Length'));
        ftruncate($file, 0);
        $this->assertLessThan(256 << 20, strlen($client->readToClose()));
        $this->assertResponse(200, '', $server->get('/a.bin'));
    }

    public function testChangedNewAndDeletedFilesAreSeen(): void
    {
        $server = $this->serve(['changed.txt' => 'one', 'deleted.txt' => 'one', 'large.bin' => str_repeat('1', 99_999)]);
        $look = fn () => array_map(fn ($name) => substr($server->get("/$name")->body, 0, 3), ['changed.txt', 'deleted.txt', 'new.txt', 'large.bin']);
        $this->assertSame(['one', 'one', 'wor', '111'], $look());
        $tag = $server->get('/changed.txt')->header('ETag');

        file_put_contents("$server->dir/public/changed.txt", 'two');
        unlink("$server->dir/public/deleted.txt");
        $server->folder->write('public/new.txt', 'new');
        $server->folder->write('public/large.bin', str_repeat('2', 99_999));
        $this->waitUntil(fn () => $look() === ['two', 'wor', 'new', '222'], 'the changes to show');
        $this->assertResponse(200, 'two', $server->get('/changed.txt', ['If-None-Match' => $tag]));
    }

    public function testALifetimeIsSentWhenAskedForButNotWithHtml(): void
    {
        $server = $this->serve(['a.css' => '', 'a.html' => ''], ['STATIC_MAX_AGE' => ' 2 D']);
        $this->assertSame('public, max-age=172800', $server->get('/a.css')->header('Cache-Control'));
        $this->assertSame('no-cache', $server->get('/a.html')->header('Cache-Control'));
    }

    public function testALinkOutOfTheRootNeedsToBeAllowed(): void
    {
        $folder = new Folder();
        foreach (['storage', 'private'] as $name) {
            symlink(dirname($folder->write("$name/a.txt", $name)), $folder->makeDirectory('public') . "/$name");
        }
        $server = $this->worker('echo "worker";', env: ['SYMLINK_ALLOW_PATHS' => '../storage'], folder: $folder);
        $this->assertResponse(200, 'storage', $server->get('/storage/a.txt'));
        $this->assertResponse(404, '404 Not Found', $server->get('/private/a.txt'));
        $line = $server->waitForLog('SYMLINK_ALLOW_PATHS', 'WARN');
        $this->assertSame(['/private/a.txt', "$folder->path/private/a.txt"], [$line->fields['path'], $line->fields['target']]);
    }

    public function testBadSettingsStopStartUp(): void
    {
        $bad = [
            ['SYMLINK_ALLOW_PATHS', 'missing'], ['SYMLINK_ALLOW_PATHS', '/usr/../etc/passwd'], ['STATIC_MAX_AGE', '1 fortnight'],
            ['COMPRESSION_ENCODINGS', 'gzip,deflate'], ['TRUSTED_PROXIES', 'private,10.0.0.0/33'], ['FRAME_OPTIONS', 'ALLOWALL'],
        ];
        foreach ($bad as [$name, $value]) {
            $result = $this->runToExit(env: [$name => $value]);
            $this->assertSame(1, $result->exitCode);
            $this->assertMatchesRegularExpression("~$name (is|has) .\"" . preg_quote($value) . '~', $result->stdout);
        }
    }

    public function testAnUnreadableFileIsForbidden(): void
    {
        $server = $this->serve([]);
        $server->folder->write('public/a.txt', 'file', 0);
        $this->assertResponse(403, '403 Forbidden', $server->get('/a.txt'));
        $server->expectLog('A static file cannot be read', 'WARN');
    }

    public function testARootBehindALinkMovesWithTheReload(): void
    {
        $folder = new Folder();
        foreach (['one', 'two'] as $release) {
            $folder->write("$release/public/a.txt", $release);
            $folder->write("$release/public/b.txt", $release);
        }
        symlink('one', "$folder->path/current");
        $server = $this->worker('', env: ['DOCUMENT_ROOT' => '{dir}/current/public'], folder: $folder);
        $this->assertSame('one', $server->get('/a.txt')->body);

        symlink('two', "$folder->path/next");
        rename("$folder->path/next", "$folder->path/current");
        $this->assertSame('one', $server->get('/b.txt')->body);
        $this->assertSame(0, $server->command('reload')->exitCode);
        $this->assertSame(['two', 'two'], [$server->get('/a.txt')->body, $server->get('/b.txt')->body]);
    }

    private function serve(array $public, array $env = []): Server
    {
        $files = array_combine(array_map(fn ($name) => "public/$name", array_keys($public)), $public);
        return $this->worker('echo "worker";', env: $env, files: $files);
    }
}
