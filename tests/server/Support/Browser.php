<?php

namespace Yoke\Tests;

use PHPUnit\Framework\AssertionFailedError;

/** Headless Chromium, driven through ChromeDriver. It reaches no host but 127.0.0.1. Elements are named by CSS selectors. */
final class Browser
{
    private const PATIENCE_SECONDS = 60;
    private const ARGUMENTS = [
        '--headless', '--disable-gpu', '--disable-quic', '--no-first-run', '--disable-background-networking',
        '--disable-component-update', '--disable-sync', '--disable-dev-shm-usage', '--window-size=1400,1000',
        '--no-proxy-server', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
    ];

    private Folder $folder;
    private Process $driver;
    private string $address;
    private string $session = '/session';

    /** @param string[] $arguments further ones for Chromium */
    public function __construct(array $arguments = [])
    {
        $this->folder = new Folder();
        $this->driver = new Process(['chromedriver', '--port=0'], ['HOME' => $this->folder->path, 'TMPDIR' => $this->folder->path]);
        $this->address = '127.0.0.1:' . Wait::until(
            fn () => preg_match('/successfully on port (\d+)/', $this->driver->stdout(), $match) ? $match[1] : null,
            'ChromeDriver to listen',
        );
        // Chromium refuses to run as root with its sandbox.
        $arguments = [...self::ARGUMENTS, ...$arguments, ...(posix_geteuid() === 0 ? ['--no-sandbox'] : [])];
        $this->session .= '/' . $this->command('', ['capabilities' => ['alwaysMatch' => [
            'goog:chromeOptions' => ['args' => $arguments],
            'goog:loggingPrefs' => ['browser' => 'SEVERE'],
            'timeouts' => ['implicit' => self::PATIENCE_SECONDS * 500],
        ]]])['sessionId'];
    }

    public function open(string $url): self
    {
        $this->command('/url', ['url' => $url]);
        return $this;
    }

    public function click(string $selector): self
    {
        $this->command($this->find($selector) . '/click');
        return $this;
    }

    /** Adds to a field's text. For a file field, the text is a path. */
    public function type(string $selector, string $text): self
    {
        $this->command($this->find($selector) . '/value', ['text' => $text]);
        return $this;
    }

    public function text(string $selector): string
    {
        return $this->command($this->find($selector) . '/property/textContent', method: 'GET');
    }

    /** Runs the body of a function in the page, and waits for its result if that is a promise. */
    public function run(string $script, mixed ...$arguments): mixed
    {
        return $this->command('/execute/sync', ['script' => $script, 'args' => $arguments]);
    }

    /** Returns the first truthy value of a JavaScript expression. */
    public function waitFor(string $expression): mixed
    {
        return Wait::until(fn () => $this->run("return $expression"), $expression, self::PATIENCE_SECONDS / 2);
    }

    /** @return string[] the errors in the console since the last call, failed requests among them */
    public function takeErrors(): array
    {
        return array_column($this->command('/se/log', ['type' => 'browser']), 'message');
    }

    public function close(): void
    {
        $this->driver->kill();
        $this->folder->remove();
    }

    /** Waits for the element to exist. */
    private function find(string $selector): string
    {
        return '/element/' . current($this->command('/element', ['using' => 'css selector', 'value' => $selector]));
    }

    private function command(string $path, array $parameters = [], string $method = 'POST'): mixed
    {
        $body = $method === 'POST' ? json_encode((object) $parameters) : null;
        $response = (new Client($this->address))->setTimeout(self::PATIENCE_SECONDS)
            ->request($method, $this->session . $path, ['Host' => $this->address], $body);
        $value = $response->json()['value'];
        return $response->status === 200 ? $value : throw new AssertionFailedError("Chromium, $path $body: {$value['message']}");
    }
}
