<?php

namespace Yoke\Tests;

/** Run by `scripts/test --browser`. */
final class ChromiumTest extends ServerTestCase
{
    private const PAGE = <<<'HTML'
        <!doctype html>
        <script>
        (async () => {
            document.cookie = 'a=1';
            document.cookie = 'b=2';
            const form = new FormData();
            form.append('file', new Blob(['0123456789'.repeat(1000000)]), 'large.txt');
            const upload = await (await fetch('/upload', {method: 'POST', body: form})).json();

            // The second event is sent only once the first has been seen, and the request that says so shares the connection.
            const events = [];
            const source = new EventSource('/events');
            await new Promise((resolve) => source.onmessage = ({data}) => events.push(data) === 1 ? fetch('/seen') : resolve());
            source.close();
            return {page: performance.getEntriesByType('navigation')[0].nextHopProtocol, upload, events};
        })().catch(String).then((result) => fetch('/result', {method: 'POST', body: JSON.stringify(result)}));
        </script>
        HTML;

    private const APP = <<<'PHP'
        switch ($_SERVER['REQUEST_URI']) {
            case '/':
                readfile(__DIR__ . '/page.html');
                break;
            case '/upload':
                echo json_encode([$_SERVER['SERVER_PROTOCOL'], $_COOKIE, md5_file($_FILES['file']['tmp_name'])]);
                break;
            case '/events':
                header('Content-Type: text/event-stream');
                echo "data: $_SERVER[SERVER_PROTOCOL]\n\n";
                flush();
                gate(park: true);
                echo "data: last\n\n";
                break;
            case '/seen':
                touch(__DIR__ . '/gates/gate.open');
                break;
            case '/result':
                note(json_decode(file_get_contents('php://input')));
        }
        PHP;

    public function testAPageAnUploadAndAnEventSourceOverHttp2(): void
    {
        $certificate = new Certificate();
        $server = $this->worker(
            self::APP,
            ...$certificate->options(),
            ini: ['post_max_size' => '20M', 'upload_max_filesize' => '20M'],
            files: ['page.html' => self::PAGE],
        );
        $publicKey = openssl_pkey_get_details(openssl_pkey_get_public($certificate->chain))['key'];
        $pin = base64_encode(hash('sha256', base64_decode(preg_replace('/-----.*/', '', $publicKey)), true));
        $browser = (new Browser(["--ignore-certificate-errors-spki-list=$pin"]))->open("https://$server->address/");

        $this->waitUntil($server->notes(...), "the page's result", 60);
        $this->assertSame([[
            'page' => 'h2',
            'upload' => ['HTTP/2', ['a' => '1', 'b' => '2'], md5(str_repeat('0123456789', 1_000_000))],
            'events' => ['HTTP/2', 'last'],
        ]], $server->notes(), implode("\n", $browser->takeErrors()));
        $browser->close();
    }
}
